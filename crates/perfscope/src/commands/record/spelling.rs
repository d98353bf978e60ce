//! perf joins an optional value to its short flag, as in `-z3`, where clap wants `-z=3`.

use std::ffi::OsString;

use clap::{Args as _, Command};

/// Rewrites the flags of a `record` command line, up to where the workload's own begin.
pub(crate) fn with_equals(mut words: Vec<OsString>) -> Vec<OsString> {
    if words.get(1).is_none_or(|word| word != "record") {
        return words;
    }
    let record = super::Args::augment_args(Command::new("record"));
    let valued = || record.get_arguments().filter(|flag| flag.get_action().takes_values());
    let mut rest = words.iter_mut().skip(2);
    while let Some(word) = rest.next() {
        let Some(text) = word.to_str().filter(|text| text.starts_with('-') && *text != "--") else { break };
        // In a cluster such as -gF99, the first flag that takes a value takes the rest.
        let short = |(at, letter): (usize, char)| {
            Some((valued().find(|flag| flag.get_short() == Some(letter))?, at + 1))
        };
        let found = match text.strip_prefix("--") {
            Some(name) => valued().find(|flag| flag.get_long() == Some(name)).map(|flag| (flag, text.len())),
            None => text.char_indices().find_map(short),
        };
        match found.map(|(flag, end)| (flag.is_require_equals_set(), text.split_at(end))) {
            Some((false, (_, ""))) => _ = rest.next(),
            Some((true, (flag, value))) if !value.is_empty() && !value.starts_with('=') => {
                *word = format!("{flag}={value}").into();
            }
            _ => {}
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_recorders_own_flags_are_rewritten() {
        for (given, expected) in [
            ("record -gz3 -Se -Iax cc -I/usr", "record -gz=3 -S=e -I=ax cc -I/usr"),
            (
                "record -o -z3 --output -Sx -ozz -z=2 -z -- -z1",
                "record -o -z3 --output -Sx -ozz -z=2 -z -- -z1",
            ),
            ("record -F 9 --freq=9 -D -1 -z1", "record -F 9 --freq=9 -D -1 -z=1"),
            ("stat -I100", "stat -I100"),
        ] {
            let words =
                with_equals(["perfscope"].into_iter().chain(given.split(' ')).map(Into::into).collect());
            assert_eq!(words[1..].join(" ".as_ref()), *expected);
        }
    }
}
