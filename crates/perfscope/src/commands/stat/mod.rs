//! `perfscope stat`: counts events while a command runs, or in running tasks and CPUs.

mod args;
mod line;
mod metrics;
mod notes;
mod plan;
mod print;
mod run;

use std::process::ExitCode;

pub(crate) use args::Args;

use crate::signals::{self, Signals};
use plan::Plan;
use print::Printer;
use run::Run;

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let plan = Plan::new(&args)?;
    let mut printer = Printer::new(&args)?;
    let mut signals = Signals::catch(&signals::ENDING)?;
    let (mut runs, mut signal, mut hooked) = (Vec::<Run>::new(), None, Ok(()));
    while signal.is_none() && hooked.is_ok() && (args.repeat == 0 || runs.len() < args.repeat) {
        if let Some(previous) = runs.last_mut() {
            previous.to_close.clear();
        }
        let run = run::once(&args, &plan, &mut signals, &mut printer)?;
        signal = run.signal;
        // A run that was cut short would pull the mean down.
        if signal.is_none() || runs.is_empty() {
            runs.push(run);
        }
        hooked = run::hook("--post", args.post.as_deref());
    }
    printer.summary(&runs)?;
    let status = runs.iter().find_map(Run::failure).map_or(0, |outcome| outcome.exit_code());
    // Probes are removed on drop, which dying would skip.
    drop((runs, plan));
    signal.into_iter().for_each(signals::die_of);
    hooked.map(|()| status.into())
}
