//! Sorting a table's rows. Each column becomes a number for each row, and most fit side by side in one key.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Column, Figure, Key, Row, Table};

impl Table<'_> {
    /// Orders the rows by each column in turn: figures falling, keys rising.
    pub fn sort(&mut self, columns: &[Column]) {
        let words: Vec<Vec<u64>> = columns.par_iter().flat_map_iter(|&column| self.words(column)).collect();
        let mut keys: Vec<(u128, u32)> = (0..self.rows.len() as u32).map(|position| (0, position)).collect();
        let mut room = u128::BITS;
        for word in &words {
            let bits = u64::BITS - word.iter().fold(0, |all, value| all | value).leading_zeros();
            let kept = bits.min(room);
            room -= kept;
            for ((key, _), &value) in keys.iter_mut().zip(word) {
                *key = *key << kept | u128::from(value) >> (bits - kept);
            }
        }
        let all_of = |position: u32| words.iter().map(move |word| word[position as usize]);
        keys.par_sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| all_of(a.1).cmp(all_of(b.1))).then(a.1.cmp(&b.1))
        });
        self.rows = keys.into_iter().map(|(_, position)| self.rows[position as usize]).collect();
    }

    /// For each row, the numbers that rise in the column's order.
    fn words(&self, column: Column) -> Vec<Vec<u64>> {
        let each_row = |word: &dyn Fn(&Row) -> u64| self.rows.iter().map(word).collect::<Vec<u64>>();
        let by_circumstances = |ranks: Vec<u64>| vec![each_row(&|row| ranks[row.circumstances as usize])];
        let by_code = |ranks: Vec<u64>| vec![each_row(&|row| ranks[row.code as usize])];
        let (circumstances, codes) = (self.circumstances.iter(), self.codes.iter());
        match column {
            Column::Figure(figure) => {
                let figures =
                    (0..self.events.len()).map(|event| each_row(&|row| self.totals(row)[event].get(figure)));
                // Among equals a caller comes before what it calls.
                let heights = (figure == Figure::Children).then(|| each_row(&|row| row.height.into()));
                figures.chain(heights).map(falling).collect()
            }
            Column::Key(Key::Comm) => by_circumstances(ranks(circumstances.map(|class| class.name))),
            Column::Key(Key::Thread) => by_circumstances(ranks(circumstances.map(|class| class.tid))),
            Column::Key(Key::Process) => by_circumstances(ranks(circumstances.map(|class| class.pid))),
            Column::Key(Key::Cpu) => by_circumstances(ranks(circumstances.map(|class| class.cpu))),
            Column::Key(Key::Time) => by_circumstances(ranks(circumstances.map(|class| class.time))),
            Column::Key(Key::Dso) => by_code(ranks(codes.map(|code| code.binary))),
            Column::Key(Key::SourceLine | Key::SourceFile) => {
                by_code(ranks(codes.map(|code| (code.file, code.line))))
            }
            Column::Key(Key::Symbol) => {
                let name = |code: &super::Code<'_>| self.profile[code.function?].name.as_deref();
                let mut ranks = ranks(codes.map(name));
                // Addresses come after names, in the order of the profile.
                let unnamed = ranks.iter_mut().zip(&self.codes).filter(|(_, code)| name(code).is_none());
                unnamed.zip(self.codes.len() as u64..).for_each(|((rank, _), late)| *rank = late);
                by_code(ranks)
            }
        }
    }
}

/// Small numbers in the opposite order. The periods of a clock have a common factor, which would waste bits.
fn falling(mut values: Vec<u64>) -> Vec<u64> {
    let most = values.iter().copied().max().unwrap_or(0);
    let zeros = values.iter().fold(0, |all, value| all | value).trailing_zeros() % u64::BITS;
    values.iter_mut().for_each(|value| *value = (most - *value) >> zeros);
    values
}

/// Each value's position among the distinct ones.
fn ranks<T: Ord + Copy + std::hash::Hash>(values: impl Iterator<Item = T>) -> Vec<u64> {
    let values: Vec<T> = values.collect();
    let runs = || values.chunk_by(|a, b| a == b);
    let mut distinct: Vec<T> = runs().map(|run| run[0]).collect();
    distinct.sort_unstable();
    distinct.dedup();
    let rank: FxHashMap<T, u64> = distinct.into_iter().zip(0..).collect();
    runs().flat_map(|run| std::iter::repeat_n(rank[&run[0]], run.len())).collect()
}
