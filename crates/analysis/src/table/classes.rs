//! The two halves of a row's identity: where in the code, and in which circumstances.

use rustc_hash::FxHashMap;

use super::Key;
use crate::interner::Interner;
use crate::profile::{Entry, Frame, FrameId, FunctionId, Profile, ThreadId};

/// What the keys keep of a frame. The fields of other keys are left empty.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Code<'p> {
    binary: &'p str,
    function: Option<FunctionId>,
    pub(super) source: (&'p str, u32),
}

impl<'p> Code<'p> {
    pub(super) fn of(profile: &'p Profile, keys: &[Key], frame: &'p Frame) -> Self {
        let (mut code, file) = (Self::default(), frame.file.as_deref().unwrap_or_default());
        for key in keys {
            match key {
                Key::Dso => code.binary = &profile[profile[frame.function].binary].name,
                Key::Symbol => code.function = Some(frame.function),
                Key::SourceFile => code.source.0 = file,
                Key::SourceLine => code.source = (file, frame.line),
                _ => {}
            }
        }
        code
    }
}

/// A frame of each class of code, and the class of each frame.
pub(super) fn of_frames(profile: &Profile, keys: &[Key]) -> (Vec<FrameId>, Vec<u32>) {
    // Each function is then a class of its own, so none need be looked up.
    let by_function = keys.contains(&Key::Symbol)
        && !keys.iter().any(|key| matches!(key, Key::SourceLine | Key::SourceFile));
    let (mut codes, mut examples) = (Interner::default(), Vec::new());
    let class_of = |id: FrameId| {
        let frame = &profile[id];
        let class = if by_function { frame.function.0 } else { codes.intern(Code::of(profile, keys, frame)) };
        examples.resize(examples.len().max(class as usize + 1), id);
        examples[class as usize] = id;
        class
    };
    let classes = (0..profile.frames.len() as u32).map(FrameId).map(class_of).collect();
    (examples, classes)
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
