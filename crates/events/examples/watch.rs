//! Prints a process's counts each second until it ends: `cargo run --example watch PID`.

use std::path::Path;
use std::time::Duration;

use perfscope_events::{Builder, Target, Tasks};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pid: u32 = std::env::args().nth(1).ok_or("usage: watch PID")?.parse()?;
    let process = Target::new(Tasks::Processes(vec![pid]));
    let mut counters =
        Builder::new("task-clock,page-faults,instructions")?.target(process).inherit(true).open()?;
    counters.enable()?;
    while Path::new(&format!("/proc/{pid}")).exists() {
        std::thread::sleep(Duration::from_secs(1));
        println!("{}", counters.take()?);
    }
    Ok(())
}
