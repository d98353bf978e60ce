//! `perfscope doctor`: tries each feature, and says what works here, why not, and what mends it.

mod bugs;
mod check;
mod counting;
mod pointers;
mod sampling;

use std::io::{self, Write};
use std::process::ExitCode;

use perfscope_analysis::printable;
use perfscope_events::Catalogue;
use perfscope_events::kernel::LINUX;
use serde::Serialize;

use check::Check;

/// Try each feature, and say what works here and what would mend the rest
#[derive(clap::Args)]
#[command(after_help = "Examples:
  perfscope doctor
  perfscope doctor --json | jq .user_read")]
pub(crate) struct Args {
    /// Print one JSON object
    #[arg(short, long)]
    json: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    kernel: String,
    architecture: &'static str,
    perf_event_paranoid: Option<i32>,
    user_read: Option<counting::UserRead>,
    kernel_pointers: pointers::Pointers,
    checks: Vec<Check>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let diagnosis = diagnose();
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&diagnosis)?)?;
    } else {
        print(&diagnosis, &mut out)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn diagnose() -> Diagnosis {
    let catalogue = Catalogue::new();
    let (user_read, user_read_check) = counting::user_read(&catalogue);
    let kernel_pointers = pointers::Pointers::here();
    let mut checks = counting::privileges(&catalogue);
    checks.extend([counting::hardware(&catalogue), user_read_check]);
    checks.extend([sampling::rate(), sampling::locked_memory(), sampling::branches(&catalogue)]);
    checks.push(sampling::intel_pt(&catalogue));
    checks.extend(kernel_pointers.checks());
    checks.extend(bugs::checks(&catalogue));
    Diagnosis {
        kernel: LINUX.sysctl("osrelease").unwrap_or_default(),
        architecture: std::env::consts::ARCH,
        perf_event_paranoid: LINUX.paranoid(),
        user_read,
        kernel_pointers,
        checks,
    }
}

fn print(diagnosis: &Diagnosis, out: &mut impl Write) -> io::Result<()> {
    let paranoid = diagnosis.perf_event_paranoid.map_or("absent".to_owned(), |level| level.to_string());
    let user = rustix::process::geteuid().as_raw();
    let (kernel, architecture) = (printable(&diagnosis.kernel), diagnosis.architecture);
    writeln!(out, "Linux {kernel} on {architecture}, user {user}, kernel.perf_event_paranoid {paranoid}\n")?;
    for check in &diagnosis.checks {
        writeln!(out, "{:8} {:18} {}", check.status.word(), check.name, printable(&check.detail))?;
        check.fix.iter().try_for_each(|fix| writeln!(out, "{:27} fix: {fix}", ""))?;
    }
    Ok(())
}
