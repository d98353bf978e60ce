//! `top` on the running kernel.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

#[test]
fn code_that_is_generated_after_the_first_table_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/programs/generator.c");
    assert!(Command::new("cc").args(["-O1", source]).current_dir(&folder).status().unwrap().success());
    let mut top = Command::new(env!("CARGO_BIN_EXE_perfscope"));
    top.args("top --stdio --no-inline -d 0.1 -e page-faults:u -c 1 -- ./a.out".split(' '))
        .current_dir(&folder);
    let mut top = top.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(top.stdout.take().unwrap()).lines().map(Result::unwrap);
    for name in ["generated_first", "generated_later"] {
        writeln!(top.stdin.as_ref().unwrap(), "{name}").unwrap();
        assert!(lines.any(|line| line.contains(name)), "{name} was never shown");
    }
    top.stdin = None;
    lines.for_each(drop);
    assert!(top.wait().unwrap().success());
}
