//! One profile to one file.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use perfscope_analysis::export::svg::FlameGraph;
use perfscope_analysis::export::{Measure, firefox, folded, page, parquet, perfetto, pprof};
use perfscope_analysis::profile::Profile;

use super::{Format, choice};
use crate::output;

pub(crate) struct Export<'a> {
    format: Format,
    profile: &'a Profile,
    /// What a format with room for one measure holds.
    measure: Measure,
    page: page::Options,
    pub(super) labels: BTreeMap<String, String>,
}

impl<'a> Export<'a> {
    /// Unless `no_source`, a page quotes source code that is older than the `recording`.
    pub(crate) fn new(format: Format, profile: &'a Profile, recording: &Path, no_source: bool) -> Self {
        let mut page = page::Options::default();
        let recorded = recording.metadata().and_then(|file| file.modified());
        page.source_before = (!no_source).then(|| recorded.unwrap_or_else(|_| SystemTime::now()));
        let measure = Measure::all(profile).into_iter().next().unwrap_or_default();
        Self { format, profile, measure, page, labels: BTreeMap::new() }
    }

    /// Compresses if the name says so, and tells of the events that the format has no room for.
    pub(crate) fn write(&self, path: &Path) -> anyhow::Result<()> {
        match self.format {
            // It is compressed whatever its name.
            Format::Pprof => output::write(path, |out| self.encode(out)),
            _ => output::write_as_named(path, |out| self.encode(out)),
        }?;
        match choice::left_out(self.profile, &self.measure) {
            Some(note) if self.format.has_one_measure() => Ok(writeln!(io::stderr(), "{note}")?),
            _ => Ok(()),
        }
    }

    fn encode(&self, out: &mut (dyn Write + Send)) -> io::Result<()> {
        let Self { profile, measure, .. } = self;
        match self.format {
            Format::Html => page::write(out, profile, &self.page),
            Format::Svg => FlameGraph::of(profile, measure).write(out),
            Format::Folded => folded::write(out, profile, measure),
            Format::Pprof => pprof::write(out, profile),
            Format::Firefox => firefox::write(out, profile, measure),
            Format::Perfetto => perfetto::write(out, profile),
            Format::Parquet => parquet::write(out, profile, &self.labels),
        }
    }
}
