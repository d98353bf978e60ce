//! Shows which addresses fault: `cargo run --example sample`.

use perfscope_events::format::{Record, SampleType};
use perfscope_events::{Builder, Result};

fn main() -> Result<()> {
    let mut sampler = Builder::new("page-faults/period=50/")?.sampler(SampleType::ADDR)?;
    sampler.enable()?;
    let buffer = std::hint::black_box(vec![1u8; 1 << 20]);
    sampler.disable()?;

    println!("the buffer is at {:?}", buffer.as_ptr_range());
    for record in sampler.records() {
        if let Record::Sample(sample) = record? {
            println!("the code at {:#x} touched {:#x}", sample.ip, sample.addr);
        }
    }
    println!("{:?}", sampler.gaps());
    Ok(())
}
