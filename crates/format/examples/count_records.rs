//! Prints how many records of each type a recording holds: `count_records perf.data`.

use std::collections::BTreeMap;

use perfscope_format::{Error, Reader};

fn main() -> Result<(), Error> {
    let mut reader = Reader::open(std::env::args_os().nth(1).unwrap_or("perf.data".into()))?;
    let mut counts = BTreeMap::new();
    while let Some(block) = reader.next_block()? {
        for raw in block.records() {
            *counts.entry((raw.kind, block.codec.decode(&raw).is_ok())).or_insert(0u64) += 1;
        }
    }
    for ((kind, decoded), count) in counts {
        println!(
            "{count:>9} {}{}",
            kind.name().unwrap_or("unknown"),
            if decoded { "" } else { " (malformed)" }
        );
    }
    reader.damage().iter().for_each(|damage| println!("{damage}"));
    Ok(())
}
