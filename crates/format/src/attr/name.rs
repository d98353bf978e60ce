//! A name for an event that the recording does not name.

use super::{Attr, AttrFlags, EventType};

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

impl Attr {
    /// The name that perf derives from the numbers alone, such as `cycles:u` or `raw 0x3c`.
    pub fn generic_name(&self) -> String {
        // The upper half of a generic event's config picks the core type.
        let config = self.config as u32 as usize;
        let name = match self.kind {
            EventType::HARDWARE => HARDWARE.get(config).unwrap_or(&"unknown-hardware").to_string(),
            EventType::SOFTWARE => SOFTWARE.get(config).unwrap_or(&"unknown-software").to_string(),
            EventType::HW_CACHE => cache_name(config).unwrap_or_else(|| "unknown-cache".into()),
            EventType::RAW => format!("raw {:#x}", self.config),
            EventType::BREAKPOINT => {
                let access: String = "rwx"
                    .chars()
                    .zip(0..)
                    .filter(|(_, bit)| self.bp_type >> bit & 1 != 0)
                    .map(|(letter, _)| letter)
                    .collect();
                format!("mem:{:#x}:{access}", self.config1)
            }
            EventType::TRACEPOINT => return format!("tracepoint {}", self.config),
            EventType(kind) => return format!("unknown attr type: {kind}"),
        };
        match self.modifiers() {
            modifiers if modifiers.is_empty() => name,
            modifiers => format!("{name}:{modifiers}"),
        }
    }

    fn modifiers(&self) -> String {
        let counted = |places: &[(AttrFlags, char)]| -> String {
            places
                .iter()
                .filter(|(excluded, _)| !self.flags.contains(*excluded))
                .map(|(_, letter)| letter)
                .collect()
        };
        let mut modifiers = counted(&[
            (AttrFlags::EXCLUDE_KERNEL, 'k'),
            (AttrFlags::EXCLUDE_USER, 'u'),
            (AttrFlags::EXCLUDE_HV, 'h'),
        ]);
        if modifiers.len() == 3 {
            modifiers.clear();
        }
        modifiers += &"p".repeat(self.precise_ip.into());
        // Any modifier used to switch the counting of guests on, so only the other state is worth a letter.
        if self.flags.contains(AttrFlags::EXCLUDE_HOST)
            || self.flags.contains(AttrFlags::EXCLUDE_GUEST) != modifiers.is_empty()
        {
            modifiers += &counted(&[(AttrFlags::EXCLUDE_HOST, 'H'), (AttrFlags::EXCLUDE_GUEST, 'G')]);
        }
        modifiers
    }
}

fn cache_name(config: usize) -> Option<String> {
    let operation = OPERATIONS.get(config >> 8 & 0xff)?.get(config >> 16 & 0xff)?;
    Some(format!("{}-{operation}", CACHES.get(config & 0xff)?))
}
