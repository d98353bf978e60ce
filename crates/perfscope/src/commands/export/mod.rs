//! `perfscope export`: a recording as a page, a picture, or a file for another tool.

mod choice;
mod format;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use perfscope_analysis::export::svg::FlameGraph;
use perfscope_analysis::export::{Measure, firefox, folded, page, parquet, perfetto, pprof};
use perfscope_analysis::profile::Profile;

use crate::options::input::SourceArgs;
use crate::output;
pub(crate) use format::Format;

const EXAMPLES: &str = "\
Examples:
  perfscope export                               write perf.data as profile.html
  perfscope export -o flame.svg --comms server   the name of the output gives its format
  perfscope export --format folded | grep parse
  perfscope export -i stacks.folded -o profile.pb.gz
  perfscope export --format parquet --label service=checkout";

/// Write a recording as a page, a flame graph, or a file for another tool
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// What to write [default: as the output's name suggests, else html]
    #[arg(long)]
    format: Option<Format>,
    /// Where to write, or - for standard output [default: profile.FORMAT; - for folded]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only this event [default: all, or the first if the format has room for one]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// Put this in every row (parquet; may be repeated)
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Give each stretch of this many seconds its own rows (parquet)
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    slice: Option<Duration>,
    /// Quote no source code in the page
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    source: SourceArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = args.format()?;
    let path = args.output.as_deref().unwrap_or(format.default_path());
    let labels = args.labels(format)?;
    let input = args.source.input.path();
    output::check(path, Some(input))?;
    ensure!(
        format.is_text() || !output::is_standard_output(path) || !io::stdout().is_terminal(),
        "this format is not text; name a file with -o, or redirect standard output"
    );

    let mut profile = args.source.profile(&format.detail(args.slice))?;
    ensure!(
        args.slice.is_none() || profile.about.time_slice.is_some(),
        "--slice needs times, which folded text lacks"
    );
    if let Some(name) = &args.event {
        choice::keep_only(&mut profile, name)?;
    }
    let measure = Measure::all(&profile).into_iter().next().unwrap_or_default();
    let export = Export {
        format,
        profile: &profile,
        measure: &measure,
        labels,
        page: page_options(input, args.no_source),
    };
    output::write(path, |out| export.write_as_named(out, path))?;

    if !output::is_standard_output(path) {
        writeln!(io::stderr(), "Wrote {}", path.display())?;
    }
    if let Some(note) = choice::left_out(&profile, &measure).filter(|_| format.has_one_measure()) {
        writeln!(io::stderr(), "{note}")?;
    }
    args.source.input.conclude(&profile.trust)?;
    Ok(ExitCode::SUCCESS)
}

/// Source code is quoted if it is older than the recording.
pub(crate) fn page_options(recording: &Path, no_source: bool) -> page::Options {
    let mut options = page::Options::default();
    let recorded = recording.metadata().and_then(|file| file.modified());
    options.source_before = (!no_source).then(|| recorded.unwrap_or_else(|_| SystemTime::now()));
    options
}

impl Args {
    fn format(&self) -> anyhow::Result<Format> {
        match (self.format, &self.output) {
            (Some(format), _) => Ok(format),
            (None, None) => Ok(Format::Html),
            (None, Some(path)) => Format::of_path(path).with_context(|| {
                format!("the name {} does not tell the format; give --format", path.display())
            }),
        }
    }

    fn labels(&self, format: Format) -> anyhow::Result<BTreeMap<String, String>> {
        for (flag, is_given) in [("--label", !self.label.is_empty()), ("--slice", self.slice.is_some())] {
            ensure!(!is_given || format == Format::Parquet, "{flag} applies only to --format parquet");
        }
        let mut labels = BTreeMap::new();
        for (key, value) in self.label.iter().cloned() {
            ensure!(!labels.contains_key(&key), "--label {key} is given twice; a key has one value");
            labels.insert(key, value);
        }
        Ok(labels)
    }
}

struct Export<'a> {
    format: Format,
    profile: &'a Profile,
    measure: &'a Measure,
    labels: BTreeMap<String, String>,
    page: page::Options,
}

impl Export<'_> {
    /// Compresses if the name says so, unless the format does that itself.
    fn write_as_named(&self, out: &mut (dyn Write + Send), path: &Path) -> io::Result<()> {
        if self.format == Format::Pprof || path.extension().is_none_or(|extension| extension != "gz") {
            return self.write(out);
        }
        let mut gzip = io::BufWriter::new(GzEncoder::new(out, Compression::new(2)));
        self.write(&mut gzip)?;
        gzip.into_inner()?.finish().map(drop)
    }

    fn write(&self, out: &mut (dyn Write + Send)) -> io::Result<()> {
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

fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("write KEY=VALUE, such as service=checkout")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let length = text
        .strip_suffix('s')
        .unwrap_or(text)
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    length.filter(|length| !length.is_zero()).ok_or("write a number of seconds above zero, such as 10 or 0.5")
}
