//! The TRACING_DATA section: copies of files from tracefs, one after another.

use rustc_hash::FxHashMap;

use super::token::unescape;
use crate::bytes::{Cursor, Endian, Sink, until_nul};

pub(crate) const MAGIC: &[u8] = b"\x17\x08\x44tracing";

pub(super) struct TracingData<'a> {
    pub(super) endian: Endian,
    pub(super) long_size: u8,
    /// Each tracepoint's system and `format` file.
    pub(super) formats: Vec<(&'a [u8], &'a [u8])>,
    /// Everything up to the last format, if it is all there.
    head: Option<&'a [u8]>,
    has_process_names: bool,
    printk_formats: &'a [u8],
}

impl<'a> TracingData<'a> {
    pub(super) fn parse(section: &'a [u8]) -> Option<Self> {
        let mut from = Cursor::new(section.strip_prefix(MAGIC)?, Endian::Little);
        let has_process_names = text(&mut from)? >= b"0.6".as_slice();
        from.endian = if from.get::<u8>()? == 0 { Endian::Little } else { Endian::Big };
        let (recorder_long_size, _page_size): (u8, u32) = (from.get()?, from.get()?);
        let (_, page_header) = (text(&mut from)?, file::<u64>(&mut from)?);
        let mut data = Self {
            endian: from.endian,
            long_size: if kernel_long_size(page_header).unwrap_or(recorder_long_size) == 4 { 4 } else { 8 },
            formats: Vec::new(),
            head: None,
            has_process_names,
            printk_formats: &[],
        };
        if data.read_formats(&mut from).is_some() {
            data.head = Some(&section[..section.len() - from.rest.len()]);
            let _kallsyms = file::<u32>(&mut from);
            data.printk_formats = file::<u32>(&mut from).unwrap_or_default();
        }
        Some(data)
    }

    fn read_formats(&mut self, from: &mut Cursor<'a>) -> Option<()> {
        let _event_header = (text(from)?, file::<u64>(from)?);
        self.read_system(b"ftrace", from)?;
        (0..from.get::<u32>()?).try_for_each(|_| self.read_system(text(from)?, from))
    }

    fn read_system(&mut self, name: &'a [u8], from: &mut Cursor<'a>) -> Option<()> {
        (0..from.get::<u32>()?)
            .try_for_each(|_| file::<u64>(from).map(|text| self.formats.push((name, text))))
    }

    /// The strings that payloads refer to by address.
    pub(super) fn strings(&self) -> FxHashMap<u64, Vec<u8>> {
        let entry = |line: &str| {
            let (address, quoted) = line.strip_prefix("0x")?.split_once(" : \"")?;
            let string = quoted.strip_suffix('"')?;
            let string = unescape(string.strip_suffix("\\n").unwrap_or(string).as_bytes());
            Some((u64::from_str_radix(address, 16).ok()?, string))
        };
        String::from_utf8_lossy(self.printk_formats).lines().filter_map(entry).collect()
    }

    pub(super) fn formats_only(&self) -> Option<Vec<u8>> {
        let mut section = self.head?.to_vec();
        Sink::new(&mut section, self.endian).put(0u32).put(0u32).put_if(self.has_process_names, 0u64);
        Some(section)
    }
}

/// A 32-bit recorder can run on a 64-bit kernel, whose ring buffer counts in longs.
fn kernel_long_size(page_header: &[u8]) -> Option<u8> {
    let (_, commit) = str::from_utf8(page_header).ok()?.split_once("commit;")?;
    commit.split_once("size:")?.1.split_once(';')?.0.parse().ok()
}

fn text<'a>(from: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let text = until_nul(from.rest);
    from.take(text.len() as u64 + 1).map(|_| text)
}

fn file<'a, Length: crate::bytes::Field<'a> + Into<u64>>(from: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let length: Length = from.get()?;
    from.take(length.into())
}
