//! The kernel's records other than samples. A process or thread id of -1 means none.

use std::borrow::Cow;
use std::fmt;

use super::{Counts, RecordType, misc};
use crate::bytes::{Cursor, Field, Sink, Words, until_nul};

/// A name that ends its record, without the NULs that pad it. It may hold any other byte.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Text<'a>(pub &'a [u8]);

impl<'a> Text<'a> {
    /// The text, with U+FFFD for what is not UTF-8.
    pub fn to_str(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.0)
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_str().fmt(f)
    }
}

impl<'a> Field<'a> for Text<'a> {
    fn read(from: &mut Cursor<'a>) -> Option<Self> {
        from.get().map(until_nul).map(Self)
    }

    fn write(&self, to: &mut Sink<'_>) {
        to.put(self.0).put(0u8);
    }
}

/// A file or other memory was mapped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mmap<'a> {
    /// The process; -1 for the kernel.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The first address.
    pub address: u64,
    /// The length in bytes.
    pub length: u64,
    /// The file offset of the first address; for the kernel, the address of its reference symbol.
    pub offset: u64,
    /// What MMAP2 adds.
    pub file: Option<MappedFile<'a>>,
    /// The file's path, or a name such as `[vdso]` or `//anon`.
    pub path: Text<'a>,
}

/// What MMAP2 says beyond MMAP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedFile<'a> {
    /// Which file it was.
    pub id: FileId<'a>,
    /// The `PROT_` bits.
    pub protection: u32,
    /// The `MAP_` bits.
    pub flags: u32,
}

/// The identity of a mapped file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileId<'a> {
    /// Where it was stored.
    Inode {
        /// The device's major number.
        major: u32,
        /// The device's minor number.
        minor: u32,
        /// The inode's number.
        inode: u64,
        /// How often that number had been reused.
        generation: u64,
    },
    /// Its build id, of at most 20 bytes.
    BuildId(&'a [u8]),
}

impl<'a> Mmap<'a> {
    pub(super) fn read(kind: RecordType, misc: u16, from: &mut Cursor<'a>) -> Option<Self> {
        let (pid, tid, address, length, offset) =
            (from.get()?, from.get()?, from.get()?, from.get()?, from.get()?);
        let mut file = None;
        if kind == RecordType::MMAP2 {
            let id = if misc & misc::MMAP_BUILD_ID == 0 {
                FileId::Inode {
                    major: from.get()?,
                    minor: from.get()?,
                    inode: from.get()?,
                    generation: from.get()?,
                }
            } else {
                let bytes = from.take(24)?;
                FileId::BuildId(&bytes[4..4 + usize::from(bytes[0].min(20))])
            };
            file = Some(MappedFile { id, protection: from.get()?, flags: from.get()? });
        }
        Some(Self { pid, tid, address, length, offset, file, path: from.get()? })
    }

    pub(super) fn write(&self, to: &mut Sink<'_>) {
        to.put(self.pid).put(self.tid).put(self.address).put(self.length).put(self.offset);
        if let Some(file) = &self.file {
            match file.id {
                FileId::Inode { major, minor, inode, generation } => {
                    to.put(major).put(minor).put(inode).put(generation)
                }
                FileId::BuildId(id) => to.padded(&[id.len().min(20) as u8], 4).padded(id, 20),
            };
            to.put(file.protection).put(file.flags);
        }
        to.put(self.path);
    }
}

/// The counts of a thread that ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Read<'a> {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// Its counts.
    pub counts: Counts<'a>,
}

impl Read<'_> {
    pub(super) fn write(&self, to: &mut Sink<'_>) {
        to.put(self.pid).put(self.tid).put(self.counts.words());
    }
}

stored_in_order! {
    /// A full ring dropped records.
    Lost {
        /// The event that next wrote to the ring.
        id: u64,
        /// How many, of any type.
        lost: u64,
    }

    /// A thread got a name.
    Comm<'a> {
        /// The process.
        pid: i32,
        /// The thread.
        tid: i32,
        /// The name.
        name: Text<'a>,
    }

    /// A thread began or ended.
    Task {
        /// The process.
        pid: i32,
        /// The parent's process.
        parent_pid: i32,
        /// The thread.
        tid: i32,
        /// The parent's thread.
        parent_tid: i32,
        /// When.
        time: u64,
    }

    /// An event was stopped or restarted by the limit on interrupts.
    Throttle {
        /// When.
        time: u64,
        /// The event, or the one that it was inherited from.
        id: u64,
        /// The very event.
        stream_id: u64,
    }

    /// The hardware wrote to the AUX area.
    Aux {
        /// Where, counted from the start of tracing.
        offset: u64,
        /// How many bytes.
        size: u64,
        /// The `PERF_AUX_FLAG_` bits: 1 is truncated, 2 overwrite, 4 partial, 8 collision.
        flags: u64,
    }

    /// A thread.
    ThreadIds {
        /// The process.
        pid: i32,
        /// The thread.
        tid: i32,
    }

    /// A thread's namespaces.
    Namespaces<'a> {
        /// The process.
        pid: i32,
        /// The thread.
        tid: i32,
        /// How many there are.
        count: u64,
        /// The device and inode of each: net, uts, ipc, pid, user, mnt, cgroup.
        links: Words<'a>,
    }

    /// Kernel code, such as a BPF program, came or went.
    Ksymbol<'a> {
        /// Its first address.
        address: u64,
        /// Its length in bytes.
        length: u32,
        /// 1 for BPF, 2 for other code made at run time.
        kind: u16,
        /// 1 if it went.
        flags: u16,
        /// Its name.
        name: Text<'a>,
    }

    /// A BPF program was loaded or unloaded.
    BpfEvent<'a> {
        /// 1 for a load, 2 for an unload.
        kind: u16,
        /// Reserved.
        flags: u16,
        /// The program's id.
        id: u32,
        /// The eight bytes of its hash.
        tag: &'a [u8],
    }

    /// A cgroup was created.
    Cgroup<'a> {
        /// The id that samples hold.
        id: u64,
        /// Its path.
        path: Text<'a>,
    }

    /// The kernel changed its own code.
    TextPoke<'a> {
        /// Where.
        address: u64,
        /// The length of the old code.
        old_length: u16,
        /// The length of the new code.
        new_length: u16,
        /// The old code, the new code, and padding.
        bytes: &'a [u8],
    }

    /// The user frames of the samples whose call chains end with the same cookie.
    CallchainDeferred<'a> {
        /// The cookie.
        cookie: u64,
        /// The number of words in `callchain`.
        count: u64,
        /// The frames.
        callchain: Words<'a>,
    }
}
