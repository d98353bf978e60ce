//! Every sample as text, in order of time, as `perf script` prints it.

mod address;
mod branches;
mod fields;
mod gaps;
mod hardware;
mod payload;
mod places;
mod printer;
mod side_band;
mod tails;
mod trace;

pub use fields::FieldChoice;

use std::io::Write;

use perfscope_format::RecordType;

use crate::chain_survey::ChainSurvey;
use crate::error::Error;
use crate::recording::Recording;
use crate::resolve::Unresolved;
use crate::stream::Stream;
use crate::trace::Itrace;
use crate::trust::Trust;
use crate::workers;
use address::{put_address, put_address_as};
use printer::SamplePrinter;

/// What [`Recording::script`] prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScriptOptions {
    /// Changes to the default fields, applied in turn.
    pub fields: Vec<FieldChoice>,
    /// The most frames of each stack, from the innermost; 0 for one line a sample.
    pub max_stack: usize,
    /// Whether inlined calls become frames.
    pub inlines: bool,
    /// Whether times have nine decimals, and not six.
    pub nanoseconds: bool,
    /// Whether source files are shown with their folders.
    pub full_source_paths: bool,
    /// The types of record to print besides samples.
    pub records: Vec<RecordType>,
}

impl Default for ScriptOptions {
    fn default() -> Self {
        Self {
            fields: Vec::new(),
            max_stack: usize::MAX,
            inlines: true,
            nanoseconds: false,
            full_source_paths: false,
            records: Vec::new(),
        }
    }
}

impl Recording {
    /// Writes every sample to `out`, which needs no buffer of its own.
    pub fn script(self, options: &ScriptOptions, out: &mut (dyn Write + Send)) -> Result<Trust, Error> {
        branches::check(self.metadata(), &options.fields)?;
        let mut needs_names = false;
        for event in &self.metadata().events {
            needs_names |=
                fields::Fields::of(self.metadata(), event, options.max_stack > 0, &options.fields)?
                    .contains(fields::Fields::SYM);
        }
        let mut stream = Stream::new((0..self.workers()).map(|_| SamplePrinter::new(options)));
        let (context, census) = self
            .or_itrace(Itrace::for_script)
            .read(needs_names, |context, batch| stream.write(context, batch, out))?;

        let mut trust = Trust::of_records(&context.metadata, &census);
        context.amend(&mut trust);
        let (mut unresolved, mut survey) = (Unresolved::default(), ChainSurvey::default());
        for mut printer in stream.into_printers() {
            unresolved.merge(std::mem::take(&mut printer.places.unresolved));
            workers::discard((printer.places, printer.resolver));
            survey.merge(printer.survey);
        }
        trust.findings.extend(unresolved.findings(&context));
        trust.findings.extend(context.unwinding.findings(&context.timeline));
        trust.findings.extend(survey.findings(&context, options.max_stack));
        workers::discard(context);
        Ok(trust)
    }
}
