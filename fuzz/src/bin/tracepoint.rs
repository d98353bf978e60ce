//! A tracepoint's `format` file, then a NUL, then a payload to print by it; or a whole TRACING_DATA section.

#![no_main]

use libfuzzer_sys::fuzz_target;
use perfscope_format::tracepoint::Tracepoints;
use perfscope_format::{Feature, Metadata};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

fuzz_target!(|bytes: &[u8]| {
    let (format, payload) = bytes.split_at(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
    let section = if bytes.starts_with(MAGIC) { bytes.to_vec() } else { section_of(format) };
    Tracepoints::formats_only(&section);
    let mut metadata = Metadata::default();
    metadata.features.insert(Feature::TRACING_DATA, section);
    if let Some(tracepoint) = Tracepoints::of(&metadata).get(1) {
        tracepoint.print(payload.get(1..).unwrap_or_default(), &(), &mut Vec::new());
    }
});

/// A section in which `format` is tracepoint 1.
fn section_of(format: &[u8]) -> Vec<u8> {
    let format = [b"name: one\nID: 1\n", format].concat();
    let machine = b"0.6\0\0\x08\0\x10\0\0";
    let no_headers = [0; 18];
    [MAGIC, machine, &no_headers, &1u32.to_le_bytes(), &(format.len() as u64).to_le_bytes(), &format].concat()
}
