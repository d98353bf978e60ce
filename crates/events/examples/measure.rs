//! Counts what sorting costs: `cargo run --example measure [EVENTS]`.

use perfscope_events::{Counters, Result};

fn main() -> Result<()> {
    let events =
        std::env::args().nth(1).unwrap_or_else(|| "task-clock,page-faults,{instructions,cycles}".into());
    let mut numbers: Vec<u32> = (0..1_000_000u32).map(|n| n.wrapping_mul(0x9e37_79b9)).collect();

    let mut counters = Counters::open(&events)?;
    let ((), readings) = counters.measure(|| numbers.sort())?;
    print!("{readings}");
    Ok(())
}
