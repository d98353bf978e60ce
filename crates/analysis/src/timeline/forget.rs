//! Forgetting the past, so that a live view can run for ever.

use rustc_hash::{FxHashMap, FxHashSet};

use super::spaces::Spaces;
use super::{History, Process, Space, Timeline};

impl Timeline {
    /// Keeps only the latest state of the threads that still run. Earlier spaces and names become invalid.
    pub(crate) fn forget_past(&mut self) {
        let pids: FxHashSet<i32> = self.running.values().copied().collect();
        self.threads.retain(|tid, _| *tid == 0 || self.running.contains_key(tid));
        self.processes.retain(|pid, _| pids.contains(pid));

        let old_names = std::mem::take(&mut self.names);
        for history in self.threads.values_mut() {
            let name =
                history.latest().map(|name| super::NameIndex(self.names.intern(old_names[name.0].clone())));
            *history = History(vec![(0, name)]);
        }

        let old_spaces = std::mem::take(&mut self.spaces);
        let mut copies = FxHashMap::default();
        let mut copy = |space: Space| {
            *copies.entry(space).or_insert_with(|| Spaces::copy(&old_spaces, space, &mut self.spaces))
        };
        for history in self.processes.values_mut() {
            *history = History(vec![(
                0,
                Process { space: copy(history.latest().space), before_exec: Space::EMPTY },
            )]);
        }
        self.kernel = History(vec![(0, copy(self.kernel.latest()))]);
    }
}

#[cfg(test)]
mod tests {
    use perfscope_format::Metadata;
    use perfscope_format::record::Task;

    use super::super::Mapping;
    use super::*;

    #[test]
    fn only_what_still_runs_is_kept() {
        let mut timeline = Timeline::new(&Metadata::default());
        let mapping = |start| Mapping { start, end: start + 1, ..Mapping::default() };
        for pid in 2..1000 {
            timeline.fork(pid as u64, &Task { pid, tid: pid, parent_pid: 1, parent_tid: 1, time: 0 }, 0);
            timeline.name(pid as u64, pid, &format!("name {pid}"));
            (0..5).for_each(|start| timeline.map(pid as u64, pid, mapping(start)));
            if pid != 7 {
                timeline.running.remove(&pid);
            }
        }
        timeline.forget_past();
        let task = timeline.task(7, 7, 2000);
        assert_eq!(timeline.thread_name(task.name, 7), "name 7");
        assert!((0..5).all(|start| timeline.user_mapping(task.user, start) == Some(&mapping(start))));
        assert_eq!(
            (timeline.threads.len(), timeline.processes.len(), timeline.names.values().len()),
            (2, 1, 2)
        );
    }
}
