//! Finds the pushes that make a vector grow, by reading a counter around each: `cargo run --example fast_read`.

use perfscope_events::{FastCounter, Result};

fn main() -> Result<()> {
    let counter = FastCounter::open("instructions").or_else(|refusal| {
        eprintln!("{refusal}");
        FastCounter::open("task-clock")
    })?;
    println!("reading {} by {:?}", counter.name(), counter.method());

    let (mut numbers, mut costs) = (Vec::new(), Vec::with_capacity(1000));
    for number in 0..1000 {
        let before = counter.read()?;
        numbers.push(std::hint::black_box(number));
        costs.push((number, counter.read()?.since(&before)));
    }
    costs.sort_by_key(|(_, cost)| cost.value());
    for (number, cost) in costs.iter().rev().take(5) {
        println!("push {number:3}: {cost}");
    }
    Ok(())
}
