//! The events that every kernel knows by number: hardware, software, cache and raw.

use perfscope_format::{Attr, EventType};

/// Each row is one `config`, in order: its names, then what it counts.
type Table = &'static [(&'static [&'static str], &'static str)];

pub(super) const HARDWARE: Table = &[
    (&["cycles", "cpu-cycles"], "Clock cycles of the core"),
    (&["instructions"], "Instructions retired"),
    (&["cache-references"], "Cache accesses, usually of the last level"),
    (&["cache-misses"], "Cache misses, usually of the last level"),
    (&["branches", "branch-instructions"], "Branches retired"),
    (&["branch-misses"], "Branches mispredicted"),
    (&["bus-cycles"], "Clock cycles of the bus"),
    (&["stalled-cycles-frontend", "idle-cycles-frontend"], "Cycles with no instruction to issue"),
    (&["stalled-cycles-backend", "idle-cycles-backend"], "Cycles waiting for data or an execution unit"),
    (&["ref-cycles"], "Cycles at the nominal frequency"),
];

pub(super) const SOFTWARE: Table = &[
    (&["cpu-clock"], "Nanoseconds on a CPU's timer"),
    (&["task-clock"], "Nanoseconds that the task ran"),
    (&["page-faults", "faults"], "Page faults"),
    (&["context-switches", "cs"], "Switches away from the task"),
    (&["cpu-migrations", "migrations"], "Moves to another CPU"),
    (&["minor-faults"], "Page faults served from memory"),
    (&["major-faults"], "Page faults that waited for storage"),
    (&["alignment-faults"], "Unaligned accesses that the kernel mended"),
    (&["emulation-faults"], "Instructions that the kernel emulated"),
    (&["dummy"], "Nothing: it carries side-band records"),
    (&["bpf-output"], "Records written by BPF programs"),
    (&["cgroup-switches"], "Switches to a task of another cgroup"),
];

/// The names of each cache, and the operations that it has.
const CACHES: [(&[&str], &[usize]); 7] = [
    (&["L1-dcache", "l1-d", "l1d", "L1-data"], &[0, 1, 2]),
    (&["L1-icache", "l1-i", "l1i", "L1-instruction"], &[0, 2]),
    (&["LLC"], &[0, 1, 2]),
    (&["dTLB", "d-tlb", "Data-TLB"], &[0, 1, 2]),
    (&["iTLB", "i-tlb", "Instruction-TLB"], &[0]),
    (&["branch", "bpu", "btb", "bpc"], &[0]),
    (&["node"], &[0, 1, 2]),
];
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: [&[&str]; 2] = [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

pub(super) fn find(name: &str) -> Option<Attr> {
    let within = |table: Table, kind| {
        table.iter().position(|(names, _)| names.contains(&name)).map(|config| Attr::new(kind, config as u64))
    };
    within(HARDWARE, EventType::HARDWARE)
        .or_else(|| within(SOFTWARE, EventType::SOFTWARE))
        .or_else(|| cache(name))
        .or_else(|| raw(name).map(|config| Attr::new(EventType::RAW, config)))
}

/// The code in `r1a8` or `r0x1a8`.
pub(super) fn raw(name: &str) -> Option<u64> {
    let digits = name.strip_prefix("r0x").or(name.strip_prefix('r'))?;
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// `CACHE[-OPERATION][-RESULT]`, where loads and accesses are the defaults.
fn cache(name: &str) -> Option<Attr> {
    let mut rest = &*format!("{name}-");
    let cache = take(&mut rest, CACHES.iter().map(|(names, _)| *names))?;
    let operation = take(&mut rest, OPERATIONS.into_iter()).unwrap_or(0);
    let result = take(&mut rest, RESULTS.into_iter()).unwrap_or(0);
    (rest.is_empty() && CACHES[cache].1.contains(&operation))
        .then(|| Attr::new(EventType::HW_CACHE, (cache | operation << 8 | result << 16) as u64))
}

/// Removes one of the spellings and its dash from the front of `rest`, and says which row had it.
fn take(rest: &mut &str, mut rows: impl Iterator<Item = &'static [&'static str]>) -> Option<usize> {
    rows.position(|spellings| {
        let after = spellings.iter().find_map(|spelling| {
            let (front, after) = rest.split_at_checked(spelling.len())?;
            after.strip_prefix('-').filter(|_| front.eq_ignore_ascii_case(spelling))
        });
        after.inspect(|after| *rest = after).is_some()
    })
}

pub(super) fn cache_names() -> impl Iterator<Item = String> {
    CACHES.iter().flat_map(|(names, operations)| {
        operations.iter().flat_map(|&operation| {
            let (cache, spellings) = (names[0], OPERATIONS[operation]);
            [format!("{cache}-{}", spellings[1]), format!("{cache}-{}-misses", spellings[0])]
        })
    })
}

pub(super) fn names() -> impl Iterator<Item = String> {
    let fixed = HARDWARE.iter().chain(SOFTWARE).flat_map(|(names, _)| *names);
    fixed.map(|&name| name.to_owned()).chain(cache_names())
}
