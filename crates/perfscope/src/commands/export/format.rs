//! The formats, and what each is called.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use perfscope_analysis::{Detail, TimeDetail};

use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// One page with a flame graph, tables and a time strip
    Html,
    /// A flame graph
    Svg,
    /// A line of text for each stack
    Folded,
    /// For `go tool pprof`, Pyroscope and Parca
    Pprof,
    /// For the Firefox Profiler
    Firefox,
    /// For the Perfetto UI and its trace processor
    Perfetto,
    /// A table for DuckDB, Spark and other engines
    Parquet,
}

impl Format {
    /// The format that a file's name suggests.
    pub(crate) fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.to_ascii_lowercase();
        Some(match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1 {
            "html" | "htm" => Self::Html,
            "svg" => Self::Svg,
            "folded" | "collapsed" => Self::Folded,
            "pb" | "pprof" => Self::Pprof,
            "json" => Self::Firefox,
            "pftrace" | "perfetto-trace" => Self::Perfetto,
            "parquet" => Self::Parquet,
            _ => return None,
        })
    }

    pub(super) fn default_path(self) -> &'static Path {
        Path::new(match self {
            Self::Html => "profile.html",
            Self::Svg => "profile.svg",
            Self::Folded => "-",
            Self::Pprof => "profile.pb.gz",
            Self::Firefox => "profile.json",
            Self::Perfetto => "profile.pftrace",
            Self::Parquet => "profile.parquet",
        })
    }

    /// No more than the format can hold, since less detail is counted faster.
    pub(crate) fn detail(self, slice: Option<Duration>) -> Detail {
        let mut detail = Detail::default();
        detail.threads = !matches!(self, Self::Svg | Self::Folded);
        detail.lines = matches!(self, Self::Html | Self::Pprof | Self::Firefox | Self::Perfetto);
        detail.unnamed = false;
        detail.cpus = self == Self::Perfetto;
        detail.time = match (self, slice) {
            (Self::Html | Self::Firefox | Self::Perfetto, _) => TimeDetail::Exact,
            (_, Some(slice)) => TimeDetail::Slices(slice.as_nanos().try_into().unwrap_or(u64::MAX)),
            (_, None) => TimeDetail::None,
        };
        detail
    }

    /// Fails before any work is done if `path` cannot take this format, or is the `input`.
    pub(crate) fn check_output(self, path: &Path, input: Option<&Path>) -> anyhow::Result<()> {
        let is_text = matches!(self, Self::Html | Self::Svg | Self::Folded | Self::Firefox);
        ensure!(
            is_text || !output::is_standard_output(path) || !io::stdout().is_terminal(),
            "this format is not text; name a file with -o, or redirect standard output"
        );
        output::check(path, input)
    }

    /// Whether it has room for only one weight a stack.
    pub(super) fn has_one_measure(self) -> bool {
        matches!(self, Self::Svg | Self::Folded | Self::Firefox)
    }
}
