//! Code that a runtime compiled, as the runtime describes it.

mod dump;

use std::sync::Arc;

use crate::kallsyms::hexadecimal;
use crate::ranges::RangeMap;
use crate::{Bytes, Error, SourceFrame, Symbol};

#[derive(Clone, Debug, Default)]
struct Function {
    name: Arc<str>,
    start: u64,
    size: u64,
    code: Option<Bytes>,
    /// Where each line starts, as a distance from `start`.
    lines: Arc<[(u64, SourceFrame)]>,
}

/// The functions of one process. Where code was replaced, the latest function is the answer.
#[derive(Debug)]
pub struct JitCode {
    functions: Vec<Function>,
    positions: RangeMap<usize>,
    damage: Option<Error>,
}

impl JitCode {
    /// Reads a `perf-PID.map` and jitdump files; any may be empty. The dumps take precedence.
    pub fn parse(map: &[u8], dumps: &[Bytes]) -> Self {
        let lines = map.split_inclusive(|&byte| byte == b'\n');
        let mut functions: Vec<_> = lines.filter_map(map_line).collect();
        let errors: Vec<_> =
            dumps.iter().filter_map(|file| dump::parse(file, &mut functions).err()).collect();
        let ranges =
            functions.iter().map(|function| function.start..function.start.saturating_add(function.size));
        Self { positions: RangeMap::new(ranges.zip(0..)), functions, damage: errors.into_iter().next() }
    }

    /// The function at `address`.
    pub fn find(&self, address: u64) -> Option<Symbol<'_>> {
        let Function { name, start, size, .. } = self.latest(address)?;
        Some(Symbol { name, start: *start, size: *size })
    }

    /// Whether functions of different names have been at `address`.
    pub fn is_reused(&self, address: u64) -> bool {
        let mut names = self.positions.covering(address).map(|&position| &self.functions[position].name);
        names.next().is_some_and(|first| names.any(|name| name != first))
    }

    /// The source line at `address`, if a dump gives it.
    pub fn frame(&self, address: u64) -> Option<SourceFrame> {
        let function = self.latest(address)?;
        let (_, line) =
            function.lines.iter().take_while(|(start, _)| *start <= address - function.start).last()?;
        Some(SourceFrame { function: Some(function.name.to_string()), ..line.clone() })
    }

    /// The machine code from `address` to the end of its function, if a dump has it.
    pub fn code(&self, address: u64) -> Option<&[u8]> {
        let function = self.latest(address)?;
        function.code.as_ref()?.get((address - function.start) as usize..)
    }

    /// What was wrong with a dump. The functions before the damage are kept.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.as_ref()
    }

    fn latest(&self, address: u64) -> Option<&Function> {
        self.positions.covering(address).max().map(|&position| &self.functions[position])
    }
}

/// `START SIZE name`, in hexadecimal with or without `0x`.
fn map_line(line: &[u8]) -> Option<Function> {
    fn number(text: &[u8]) -> Option<(u64, &[u8])> {
        let (value, rest) = hexadecimal(text.strip_prefix(b"0x").unwrap_or(text))?;
        rest.first()?.is_ascii_whitespace().then(|| (value, rest.trim_ascii()))
    }
    let (start, rest) = number(line.trim_ascii())?;
    let (size, name) = number(rest)?;
    Some(Function { name: String::from_utf8_lossy(name).into(), start, size, ..Function::default() })
}
