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

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let plan = Plan::new(&args)?;
    let mut printer = Printer::new(&args)?;
    let mut signals = Signals::catch(&signals::ENDING)?;
    let mut runs = Vec::new();
    while args.repeat == 0 || runs.len() < args.repeat {
        let run = run::once(&args, &plan, &mut signals, &mut printer)?;
        let is_interrupted = run.signal.is_some();
        runs.push(run);
        if is_interrupted {
            break;
        }
    }
    let signal = runs.last().and_then(|run| run.signal);
    if signal.is_some() && runs.len() > 1 {
        // A run that was cut short would pull the mean down.
        runs.pop();
    }
    printer.summary(&runs)?;
    signal.into_iter().for_each(signals::die_of);
    let mut statuses =
        runs.iter().filter(|run| !run.was_stopped).filter_map(|run| Some(run.outcome?.exit_code()));
    Ok(statuses.find(|&status| status != 0).unwrap_or(0).into())
}
