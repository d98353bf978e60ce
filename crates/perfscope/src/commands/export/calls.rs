//! The timeline of every call, which an Intel PT trace gives in place of samples.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use perfscope_analysis::Recording;

use super::Args;
use crate::options::input::SourceArgs;
use crate::output;

/// Choosing an event or `--itrace` letters is asking for samples.
pub(super) fn are_wanted(args: &Args, recording: &Recording) -> bool {
    recording.has_trace() && args.event.is_none() && !args.source.trace.is_given()
}

pub(super) fn export(source: &SourceArgs, recording: Recording, path: &Path) -> anyhow::Result<ExitCode> {
    let mut outcome = None;
    let written = output::write_as_named(path, |out| {
        let trust = recording.call_timeline(out).map_err(|error| source.input.blame(error));
        let concluded = outcome.insert(trust.and_then(|trust| source.input.conclude(&trust)));
        // Any error keeps the old file. The one to show is in `outcome`.
        concluded.as_ref().copied().map_err(|_| io::ErrorKind::Other.into())
    });
    outcome.transpose()?;
    written?;
    if !output::is_standard_output(path) {
        writeln!(io::stderr(), "Wrote {}", path.display())?;
    }
    Ok(ExitCode::SUCCESS)
}
