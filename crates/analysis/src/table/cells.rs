//! A row's text under each key, as perf spells it.

use std::borrow::Cow;
use std::fmt::Write;

use rayon::prelude::*;

use super::classes::Circumstances;
use super::{Key, Row, Table};
use crate::addresses::StandIn;
use crate::escape::{is_plain, printable};
use crate::profile::{Frame, Function, Profile};
use crate::text::padded_hexadecimal;

impl Table<'_> {
    /// A row's text under one of the table's keys. It may hold any character.
    pub fn text(&self, row: &Row, key: Key) -> String {
        let mut text = String::new();
        self.write(class_of(row, key), key, &mut text);
        text
    }

    /// Appends the same, made [`printable`], and gives its number of characters.
    #[inline]
    pub fn write_cell(&self, row: &Row, key: Key, out: &mut String) -> usize {
        self.write_printable(class_of(row, key), key, out)
    }

    /// The most characters that [`Self::write_cell`] gives for any row.
    pub fn width(&self, key: Key) -> usize {
        let mut is_shown =
            vec![false; if is_of_code(key) { self.codes.len() } else { self.circumstances.len() }];
        self.rows.iter().for_each(|row| is_shown[class_of(row, key)] = true);
        let shown = is_shown.par_iter().with_min_len(1024).enumerate().filter(|(_, is_shown)| **is_shown);
        let width = |text: &mut String, (class, _)| {
            text.clear();
            self.write_printable(class, key, text)
        };
        shown.map_init(String::new, width).max().unwrap_or(0)
    }

    #[inline]
    fn write_printable(&self, class: usize, key: Key, out: &mut String) -> usize {
        let start = out.len();
        self.write(class, key, out);
        if is_plain(&out[start..]) {
            return out.len() - start;
        }
        if let Cow::Owned(escaped) = printable(&out[start..]) {
            out.replace_range(start.., &escaped);
        }
        out[start..].chars().count()
    }

    fn write(&self, class: usize, key: Key, out: &mut String) {
        write(self.profile, key, || self.circumstances[class], || &self.profile[self.codes[class]], out);
    }
}

/// Appends the text under `key`, which asks for one of the two halves of a row.
#[inline]
pub(super) fn write<'p>(
    profile: &Profile,
    key: Key,
    circumstances: impl Fn() -> Circumstances<'p>,
    frame: impl Fn() -> &'p Frame,
    out: &mut String,
) {
    // Writing to a string cannot fail.
    let _ = match key {
        Key::Comm => out.write_str(circumstances().name),
        Key::Thread => write!(out, "{:7}:{}", circumstances().tid, circumstances().usual_name),
        Key::Process => write!(out, "{:7}", circumstances().pid),
        Key::Cpu => write!(out, "{:03}", circumstances().cpu),
        Key::Time => {
            let microseconds = circumstances().time / 1000;
            write!(out, "{}.{:06}", microseconds / 1_000_000, microseconds % 1_000_000)
        }
        Key::Dso => out.write_str(&profile[profile[frame().function].binary].name),
        Key::Symbol => write_symbol(profile, &profile[frame().function], out),
        Key::SourceFile => out.write_str(file_name(frame())),
        Key::SourceLine if frame().file.as_deref().is_none_or(str::is_empty) => out.write_str("??:0"),
        Key::SourceLine => write!(out, "{}:{}", file_name(frame()), frame().line),
    };
}

fn is_of_code(key: Key) -> bool {
    matches!(key, Key::Dso | Key::Symbol | Key::SourceLine | Key::SourceFile)
}

fn class_of(row: &Row, key: Key) -> usize {
    (if is_of_code(key) { row.code } else { row.circumstances }) as usize
}

fn file_name(frame: &Frame) -> &str {
    frame.file.as_deref().unwrap_or_default().rsplit('/').next().unwrap_or_default()
}

fn write_symbol(profile: &Profile, function: &Function, out: &mut String) -> std::fmt::Result {
    out.push_str(if profile[function.binary].kernel { "[k] " } else { "[.] " });
    match (&function.name, StandIn::from_number(function.offset)) {
        (Some(name), _) => out.extend([name.as_str(), if function.inlined { " (inlined)" } else { "" }]),
        (None, Some(stand_in)) => return write!(out, "{stand_in}"),
        (None, None) => {
            let digits = padded_hexadecimal(function.offset).map(|digit| digit.max(b'0'));
            out.extend([
                if function.offset == 0 { "" } else { "0x" },
                str::from_utf8(&digits).unwrap_or_default(),
            ]);
        }
    }
    Ok(())
}
