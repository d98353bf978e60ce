//! Writes random runs, to try other decoders on: `random_run FOLDER COUNT`.
//!
//! Run N is N.bin (code for address 7f001234f000), N.pt (its trace) and N.txt (the true path).

#[path = "../tests/pt/program.rs"]
mod program;

use std::error::Error;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let [folder, count] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: random_run FOLDER COUNT".into());
    };
    for seed in 0..count.parse()? {
        // libipt does not pop a call when its return is not compressed, so returns keep to their calls.
        let run = program::run(seed, 5000, false);
        let path: String = run.path.iter().map(|address| format!("{address:x}\n")).collect();
        fs::write(format!("{folder}/{seed}.bin"), run.code)?;
        fs::write(format!("{folder}/{seed}.pt"), run.trace)?;
        fs::write(format!("{folder}/{seed}.txt"), path)?;
    }
    Ok(())
}
