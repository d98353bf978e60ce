//! The two halves of a row's identity: where in the code, and in which circumstances.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::Key;
use crate::addresses::StandIn;
use crate::profile::{Entry, Frame, FunctionId, Profile, ThreadId};

/// What the keys keep of a frame. The fields of other keys are left empty.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Code<'p> {
    pub(super) binary: &'p str,
    pub(super) function: Option<FunctionId>,
    pub(super) file: &'p str,
    pub(super) line: u32,
}

impl<'p> Code<'p> {
    pub(super) fn of(profile: &'p Profile, keys: &[Key], frame: &'p Frame) -> Self {
        Self::of_function(profile, keys, frame.function, Some(frame))
    }

    pub(super) fn of_function(
        profile: &'p Profile,
        keys: &[Key],
        function: FunctionId,
        frame: Option<&'p Frame>,
    ) -> Self {
        let mut code = Self::default();
        let file = || frame.and_then(|frame| frame.file.as_deref()).unwrap_or_default();
        for key in keys {
            match key {
                Key::Dso => code.binary = &profile[profile[function].binary].name,
                Key::Symbol => code.function = Some(function),
                Key::SourceFile => code.file = file(),
                Key::SourceLine => (code.file, code.line) = (file(), frame.map_or(0, |frame| frame.line)),
                _ => {}
            }
        }
        code
    }
}

/// What the keys keep of an entry, besides its frames.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Circumstances<'p> {
    pub(super) name: &'p str,
    pub(super) usual_name: &'p str,
    pub(super) pid: i32,
    pub(super) tid: i32,
    pub(super) cpu: i32,
    pub(super) time: u64,
}

impl<'p> Circumstances<'p> {
    pub(super) fn of(
        profile: &'p Profile,
        keys: &[Key],
        usual_names: &FxHashMap<i32, &'p str>,
        entry: &Entry,
    ) -> Self {
        let (mut kept, thread) = (Self::default(), &profile[entry.thread]);
        for key in keys {
            match key {
                Key::Comm => kept.name = &thread.name,
                Key::Thread => (kept.tid, kept.usual_name) = (thread.tid, usual_names[&thread.tid]),
                Key::Process => kept.pid = thread.pid,
                Key::Cpu => kept.cpu = entry.cpu,
                Key::Time => kept.time = entry.time,
                _ => {}
            }
        }
        kept
    }
}

/// For each thread id, the name that it was sampled under most, so that a renamed thread stays one row.
pub(super) fn usual_names(
    profile: &Profile,
    counts: impl Iterator<Item = (ThreadId, u64)>,
) -> FxHashMap<i32, &str> {
    let mut threads: Vec<_> = profile.threads.iter().map(|thread| (0u64, thread)).collect();
    for (thread, count) in counts {
        let samples = &mut threads[thread.index()].0;
        *samples = samples.saturating_add(count);
    }
    threads.sort();
    threads.into_iter().map(|(_, thread)| (thread.tid, thread.name.as_str())).collect()
}

/// A row's text under a key, as perf spells it.
pub(super) fn text<'p>(
    profile: &'p Profile,
    key: Key,
    circumstances: &Circumstances<'p>,
    code: &Code<'p>,
) -> Cow<'p, str> {
    let file_name = || code.file.rsplit('/').next().unwrap_or_default();
    match key {
        Key::Comm => circumstances.name.into(),
        Key::Thread => format!("{:7}:{}", circumstances.tid, circumstances.usual_name).into(),
        Key::Process => format!("{:7}", circumstances.pid).into(),
        Key::Cpu => format!("{:03}", circumstances.cpu).into(),
        Key::Time => {
            format!("{}.{:06}", circumstances.time / 1_000_000_000, circumstances.time % 1_000_000_000 / 1000)
                .into()
        }
        Key::Dso => code.binary.into(),
        Key::SourceFile => file_name().into(),
        Key::SourceLine if code.file.is_empty() => "??:0".into(),
        Key::SourceLine => format!("{}:{}", file_name(), code.line).into(),
        Key::Symbol => {
            let Some(function) = code.function.map(|function| &profile[function]) else { return "".into() };
            let level = if profile[function.binary].kernel { "[k] " } else { "[.] " };
            match &function.name {
                Some(name) => [level, name, if function.inlined { " (inlined)" } else { "" }].concat().into(),
                None => match StandIn::from_number(function.offset) {
                    Some(stand_in) => format!("{level}{stand_in}").into(),
                    None if function.offset == 0 => format!("{level}{:016}", 0).into(),
                    None => {
                        let digit =
                            |at: usize| b"0123456789abcdef"[(function.offset >> (60 - 4 * at) & 15) as usize];
                        let digits: [u8; 16] = std::array::from_fn(digit);
                        [level, "0x", str::from_utf8(&digits).unwrap_or_default()].concat().into()
                    }
                },
            }
        }
    }
}
