//! `perf_event_mmap_page`.

use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU32, AtomicU64};

/// The first page of an event's mapping. Fields are named as in `perf_event_open(2)`, and are atomic because
/// the kernel changes them at any time.
#[repr(C)]
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the manual page documents each field under the same name")]
pub struct ControlPage {
    pub version: AtomicU32,
    pub compat_version: AtomicU32,
    pub lock: AtomicU32,
    pub index: AtomicU32,
    pub offset: AtomicI64,
    pub time_enabled: AtomicU64,
    pub time_running: AtomicU64,
    pub capabilities: AtomicU64,
    pub pmc_width: AtomicU16,
    pub time_shift: AtomicU16,
    pub time_mult: AtomicU32,
    pub time_offset: AtomicU64,
    pub time_zero: AtomicU64,
    pub size: AtomicU32,
    reserved: AtomicU32,
    pub time_cycles: AtomicU64,
    pub time_mask: AtomicU64,
    padding: [[AtomicU64; 29]; 4],
    pub data_head: AtomicU64,
    pub data_tail: AtomicU64,
    pub data_offset: AtomicU64,
    pub data_size: AtomicU64,
    pub aux_head: AtomicU64,
    pub aux_tail: AtomicU64,
    pub aux_offset: AtomicU64,
    pub aux_size: AtomicU64,
}

const _: () = assert!(std::mem::offset_of!(ControlPage, data_head) == 1024);

impl ControlPage {
    /// In `capabilities`: the counter's register may be read from user space.
    pub const CAP_USER_RDPMC: u64 = capability(2);
    /// In `capabilities`: `time_shift`, `time_mult` and `time_offset` are valid.
    pub const CAP_USER_TIME: u64 = capability(3);
    /// In `capabilities`: `time_zero` is valid.
    pub const CAP_USER_TIME_ZERO: u64 = capability(4);
    /// In `capabilities`: `time_cycles` and `time_mask` are valid.
    pub const CAP_USER_TIME_SHORT: u64 = capability(5);
}

/// The capabilities are C bit fields, which a big-endian compiler lays out from the top.
const fn capability(field: u32) -> u64 {
    1 << if cfg!(target_endian = "big") { 63 - field } else { field }
}
