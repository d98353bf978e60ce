//! `perfscope repair`: what is intact of a recording, as a file that perf reads.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use perfscope_format::wording::counted;
use perfscope_format::{Compression, EventType, Feature, Metadata, Reader, RecordType, Remark, Writer};

use crate::options::input::InputArgs;
use crate::output;

/// Rewrite a recording that was cut short or never finished, so that perf reads it too
#[derive(clap::Args)]
#[command(after_help = "Example:\n  perfscope repair -i perf.data -o repaired.data")]
pub(crate) struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Where to write the result [default: the input's name with .repaired added]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        args.output.is_some() || args.input.path() != "-",
        "standard input has no name to add to; name the result with -o"
    );
    let mut reader = args.input.reader()?;
    let path = args.output.unwrap_or_else(|| args.input.path().with_added_extension("repaired"));
    let is_file = !output::is_standard_output(&path) && path.metadata().map_or(true, |old| old.is_file());
    ensure!(is_file, "a repaired recording must be a plain file; name one with -o");
    output::check(&path, Some(args.input.path()))?;

    let samples = output::write_seeking(&path, output::PRIVATE, |file| {
        let samples = rewrite(&mut reader, file).with_context(|| output::cannot_write(&path))?;
        args.input.warn_of(reader.damage()).map(|()| samples)
    })?;
    let state = if reader.damage().is_empty() { "; nothing was damaged" } else { "" };
    writeln!(io::stderr(), "Wrote {} to {}{state}.", counted(samples, "sample"), path.display())?;
    Ok(ExitCode::SUCCESS)
}

/// Copies every whole record, known or not, and returns the number of samples.
fn rewrite(reader: &mut Reader, file: File) -> anyhow::Result<u64> {
    ensure!(!reader.metadata().events.is_empty(), "the recording ends before it describes any event");
    let events = reader.metadata().events.len();
    let compression =
        reader.metadata().features.contains_key(&Feature::COMPRESSED).then(|| Compression::zstd(1));
    let mut writer = Writer::file(file, &readable_by_perf(reader.metadata()), compression)?;
    let mut samples = 0;
    // The files of a folder overlap in time, which the marks between rounds would deny.
    let keeps_rounds = !reader.has_parts();
    while let Some(block) = reader.next_block()? {
        if let Some(trace) = &block.payload {
            writer.write_trace(block.bytes, trace)?;
            continue;
        }
        for raw in block.records().filter(|raw| !raw.kind.is_metadata() && block.codec.decode(raw).is_ok()) {
            if keeps_rounds || raw.kind != RecordType::FINISHED_ROUND {
                samples += u64::from(raw.kind == RecordType::SAMPLE);
                writer.write(raw.bytes())?;
            }
        }
    }
    ensure!(
        reader.metadata().events.len() == events,
        "the pipe describes further events among its samples, which a file cannot hold"
    );

    let mut metadata = readable_by_perf(reader.metadata());
    if let Some(mut notes) = metadata.notes().filter(|_| !reader.damage().is_empty()) {
        notes.remarks.extend(reader.damage().iter().map(|damage| {
            let message = format!("This is a repaired copy. In the original, {damage}.");
            Remark::new("repaired_input", message, "Record again if the missing end matters.")
        }));
        metadata.set_notes(&notes);
    }
    writer.finish(&metadata)?;
    Ok(samples)
}

/// perf refuses a tracepoint whose format was lost, but reads the same samples as a raw event's.
fn readable_by_perf(metadata: &Metadata) -> Metadata {
    let mut metadata = metadata.clone();
    if !metadata.features.contains_key(&Feature::TRACING_DATA) {
        for event in metadata.events.iter_mut().filter(|event| event.attr.kind == EventType::TRACEPOINT) {
            (event.name, event.attr.kind) = (Some(event.display_name()), EventType::RAW);
        }
    }
    metadata
}
