//! The flags for Intel PT.

use anyhow::bail;
use perfscope_events::record::{Settings, TraceMode};

use super::values::{self, Snapshot};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Intel PT")]
pub(crate) struct TraceArgs {
    /// Keep only the newest part of the trace, at each SIGUSR2; with 'e' also at exit; at most SIZE bytes
    #[arg(short = 'S', long, value_name = "[e][SIZE]", value_parser = values::snapshot)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "")]
    snapshot: Option<Snapshot>,
    /// Put the newest BYTES of the trace in each sample of the group that it leads
    #[arg(long, value_name = "BYTES", conflicts_with = "snapshot")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "4096")]
    aux_sample: Option<u32>,
    /// Trace continuously though the kernel's version says that it lacks the ToPA address fix
    #[arg(long)]
    assume_topa_fix: bool,
}

impl TraceArgs {
    pub(super) fn apply(&self, settings: &mut Settings) {
        settings.trace.assume_topa_fix = self.assume_topa_fix;
        settings.trace.mode = match (self.snapshot, self.aux_sample) {
            (Some(Snapshot { at_exit, size }), _) => TraceMode::Snapshot { size, at_exit, at_code: None },
            (_, Some(size)) => TraceMode::Samples { size },
            _ => TraceMode::Continuous,
        };
    }
}

pub(super) fn address_filters(_: &str) -> anyhow::Result<String> {
    bail!("address filters are not supported")
}
