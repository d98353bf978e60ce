//! What a table's columns can be, under perf's names.

use std::str::FromStr;

use crate::fold::{Detail, TimeDetail};

/// What tells rows apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Key {
    /// The thread's name.
    Comm,
    /// The thread's id and name, which perf calls `pid`.
    Thread,
    /// The process's id.
    Process,
    /// The CPU.
    Cpu,
    /// The tenth of a second.
    Time,
    /// The binary.
    Dso,
    /// The function.
    Symbol,
    /// The source file and line.
    SourceLine,
    /// The source file.
    SourceFile,
}

/// A figure of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Figure {
    /// The share of its own samples.
    Overhead,
    /// The share of the samples that have it anywhere in their stack.
    Children,
    /// The part of its overhead that lies in the kernel.
    Kernel,
    /// The part that does not.
    User,
    /// The number of its own samples.
    Samples,
    /// The sum of their periods.
    Period,
}

/// A column, parsed from its name in `--sort` and `--fields`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    /// Text that tells rows apart.
    Key(Key),
    /// A number.
    Figure(Figure),
}

/// Each column's name and heading. Where a name is a prefix of several, the first wins, as in perf.
const COLUMNS: [(Column, &str, &str); 16] = [
    (Column::Key(Key::Thread), "pid", "    Pid:Command"),
    (Column::Key(Key::Comm), "comm", "Command"),
    (Column::Key(Key::Dso), "dso", "Shared Object"),
    (Column::Key(Key::Symbol), "symbol", "Symbol"),
    (Column::Key(Key::Cpu), "cpu", "CPU"),
    (Column::Key(Key::SourceLine), "srcline", "Source:Line"),
    (Column::Key(Key::SourceFile), "srcfile", "Source File"),
    (Column::Key(Key::Time), "time", "Time"),
    (Column::Key(Key::Thread), "tid", "    Pid:Command"),
    (Column::Key(Key::Process), "tgid", "   Tgid"),
    (Column::Figure(Figure::Overhead), "overhead", "Overhead"),
    (Column::Figure(Figure::Children), "overhead_children", "Children"),
    (Column::Figure(Figure::Kernel), "overhead_sys", "sys"),
    (Column::Figure(Figure::User), "overhead_us", "usr"),
    (Column::Figure(Figure::Samples), "sample", "Samples"),
    (Column::Figure(Figure::Period), "period", "Period"),
];

impl Column {
    /// Its name in `--sort` and `--fields`.
    pub fn name(self) -> &'static str {
        COLUMNS.iter().find(|column| column.0 == self).map_or("", |column| column.1)
    }

    /// Its heading in a table.
    pub fn heading(self) -> &'static str {
        COLUMNS.iter().find(|column| column.0 == self).map_or("", |column| column.2)
    }

    /// Its key, if it is one.
    pub fn key(self) -> Option<Key> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }
}

impl FromStr for Column {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        let found = COLUMNS.iter().find(|column| !name.is_empty() && column.1.starts_with(&name));
        found.map(|column| column.0).ok_or_else(|| {
            format!("perfscope has no column '{text}'; it has {}", COLUMNS.map(|column| column.1).join(", "))
        })
    }
}

impl Key {
    /// Adds what a profile needs for rows to be told apart by this.
    pub fn require(self, detail: &mut Detail) {
        match self {
            Self::Thread | Self::Process => detail.threads = true,
            Self::Cpu => detail.cpus = true,
            Self::Time => detail.time = TimeDetail::Slices(100_000_000),
            Self::SourceLine | Self::SourceFile => detail.lines = true,
            Self::Comm | Self::Dso | Self::Symbol => {}
        }
    }
}
