use perfscope_format::{Attr, Endian, Event, Metadata, SampleType};

use crate::profile::{Binary, BinaryId, Entry, Frame, FrameId, Function, FunctionId, Profile};
use crate::unwind::broken_chains;

/// The kinds of finding for one stack of `binary:function` frames, innermost first.
fn findings(stack: &str) -> Vec<String> {
    let mut profile = Profile::default();
    for (id, frame) in (0..).zip(stack.split_whitespace()) {
        let (binary, name) = frame.split_once(':').unwrap();
        let path = if binary.starts_with('[') { binary.into() } else { format!("/{binary}") };
        profile.binaries.push(Binary {
            path,
            name: binary.into(),
            kernel: binary == "[kernel]",
            ..Binary::default()
        });
        let name = (!name.is_empty()).then(|| name.into());
        profile.functions.push(Function { binary: BinaryId(id), name, ..Function::default() });
        profile.frames.push(Frame { function: FunctionId(id), ..Frame::default() });
    }
    let stack = profile.stacks.push((0..profile.frames.len() as u32).map(FrameId));
    profile.entries.push(Entry { stack, samples: 1, ..Entry::default() });
    let mut attr = Attr::default();
    attr.sample_type = SampleType::CALLCHAIN;
    let metadata = Metadata::new(Endian::NATIVE, vec![Event::new("cycles", attr, vec![])]);
    broken_chains(&metadata, &profile, usize::MAX).into_iter().map(|finding| finding.kind.into()).collect()
}

#[test]
fn a_chain_that_may_have_reached_its_root_is_not_called_broken() {
    for stack in [
        "[kernel]:schedule [kernel]:kthread",
        "app:leaf app:main libc.so.6: [unknown]:",
        "app:leaf app:worker libc.so.6:start_thread",
        "app:leaf app:worker libc.so.6:",
        "app: app: app:",
    ] {
        assert_eq!(findings(stack), [""; 0], "{stack}");
    }
}

#[test]
fn a_chain_that_stops_elsewhere_is() {
    for stack in [
        "app:leaf",
        "app: [unknown]:",
        "[kernel]:read libc.so.6:",
        "app:leaf app:middle",
        "app:leaf libz.so.1:",
    ] {
        assert_eq!(findings(stack), ["broken_frame_pointers"], "{stack}");
    }
    assert_eq!(findings(&"app:recurse ".repeat(127)), ["cut_stack_at_limit"]);
}
