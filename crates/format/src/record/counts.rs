//! Counter values, as `read(2)` and samples give them.

use crate::attr::ReadFormat;
use crate::bytes::{Cursor, Words};

/// The values of one event or of its whole group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts<'a> {
    format: ReadFormat,
    words: Words<'a>,
}

/// The value of one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// The count since the event was opened or reset.
    pub value: u64,
    /// The event's id, with [`ReadFormat::ID`].
    pub id: Option<u64>,
    /// Its lost samples, with [`ReadFormat::LOST`].
    pub lost: Option<u64>,
}

impl<'a> Counts<'a> {
    /// Views `words` as the result of a read in the given format.
    pub fn new(format: ReadFormat, words: Words<'a>) -> Self {
        Self { format, words }
    }

    pub(crate) fn read(format: ReadFormat, from: &mut Cursor<'a>) -> Option<Self> {
        let shape = Self::new(format, Words::default());
        let (times, width) = (shape.time_words() as u64, shape.member_words() as u64);
        let length = if format.contains(ReadFormat::GROUP) {
            { *from }.get::<u64>()?.checked_mul(width)?.checked_add(1 + times)?
        } else {
            width + times
        };
        Some(Self::new(format, from.words(length)?))
    }

    /// The words as they are stored.
    pub fn words(&self) -> Words<'a> {
        self.words
    }

    /// The nanoseconds that the event was enabled.
    pub fn time_enabled(&self) -> Option<u64> {
        self.word_if(ReadFormat::TOTAL_TIME_ENABLED, 1)
    }

    /// The nanoseconds that it counted.
    pub fn time_running(&self) -> Option<u64> {
        self.word_if(ReadFormat::TOTAL_TIME_RUNNING, self.time_words())
    }

    /// Each event's value, the leader's first.
    pub fn iter(&self) -> impl Iterator<Item = Count> + use<'a> {
        let (counts, times, width) = (*self, self.time_words(), self.member_words());
        // A group's times come before its members; a lone event's come between its value and its id.
        let (first, gap) = if self.format.contains(ReadFormat::GROUP) { (1 + times, 0) } else { (0, times) };
        (first..self.words.len()).step_by(width + gap).map(move |at| Count {
            value: counts.words.get(at).unwrap_or(0),
            id: counts.word_if(ReadFormat::ID, at + gap + 1),
            lost: counts.word_if(ReadFormat::LOST, at + gap + width - 1),
        })
    }

    fn word_if(&self, field: ReadFormat, at: usize) -> Option<u64> {
        self.words.get(at).filter(|_| self.format.contains(field))
    }

    fn time_words(&self) -> usize {
        (self.format & (ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING)).bits().count_ones()
            as usize
    }

    fn member_words(&self) -> usize {
        1 + (self.format & (ReadFormat::ID | ReadFormat::LOST)).bits().count_ones() as usize
    }
}
