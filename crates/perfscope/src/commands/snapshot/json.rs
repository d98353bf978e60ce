//! The paths of a snapshot, for a program.

use std::io::{self, Write};

use perfscope_analysis::branches::{Path, PathHits, Paths, Step};
use perfscope_analysis::profile::{FrameId, Profile};
use serde_json::{Value, json};

use super::capture::Captured;

pub(super) fn write(
    captured: &Captured,
    Paths { profile, paths, .. }: &Paths,
    out: &mut impl Write,
) -> io::Result<()> {
    let document = json!({
        "probe": captured.event.display_name(),
        "calls": captured.totals.calls,
        "hits": captured.hits(),
        "dropped": captured.totals.dropped,
        "paths": paths.iter().map(|it| path(profile, it)).collect::<Value>(),
        "trust": profile.trust,
    });
    writeln!(out, "{document}")
}

fn path(profile: &Profile, path: &Path) -> Value {
    let frames = |ids: &[FrameId]| ids.iter().map(|&id| frame(profile, id)).collect::<Value>();
    let step = |step: &Step| json!({ "from": frames(&step.from), "to": frames(&step.to) });
    let hits = |hits: &PathHits| {
        let thread = &profile[hits.thread];
        json!({ "comm": thread.name, "pid": thread.pid, "tid": thread.tid, "value": hits.value, "hits": hits.count })
    };
    json!({
        "hits": path.count(),
        "threads": path.hits.iter().map(hits).collect::<Value>(),
        "stack": frames(&path.stack),
        "branches": path.branches.iter().map(step).collect::<Value>(),
    })
}

fn frame(profile: &Profile, id: FrameId) -> Value {
    let (frame, function) = (&profile[id], &profile[profile[id].function]);
    json!({
        "function": function.name,
        "inlined": function.inlined,
        "binary": profile[function.binary].path,
        // As text, because a kernel address does not fit a JSON reader's numbers.
        "offset": format!("{:#x}", frame.offset),
        "file": frame.file.as_deref(),
        "line": frame.file.as_ref().map(|_| frame.line),
    })
}
