//! `bpf(2)`. Nothing is pinned, so whatever is loaded or attached ends with its descriptor.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use super::assembler::Instruction;

#[derive(Clone, Copy)]
enum Command {
    MapCreate = 0,
    MapLookupElem = 1,
    MapUpdateElem = 2,
    ProgLoad = 5,
    ObjGetInfoByFd = 15,
    RawTracepointOpen = 17,
    BtfGetFdById = 19,
    BtfGetNextId = 23,
}

/// A `bpf_attr` or an info structure, filled in by byte offset. Unset fields must be zero.
#[repr(C, align(8))]
struct Fields([u8; 256]);

impl Fields {
    fn new() -> Self {
        Self([0; 256])
    }

    fn bytes(mut self, offset: usize, bytes: &[u8]) -> Self {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    fn word(self, offset: usize, value: u32) -> Self {
        self.bytes(offset, &value.to_ne_bytes())
    }

    fn fd(self, offset: usize, fd: impl AsFd) -> Self {
        self.word(offset, fd.as_fd().as_raw_fd() as u32)
    }

    fn pointer<T>(self, offset: usize, pointer: *const T) -> Self {
        self.bytes(offset, &(pointer.expose_provenance() as u64).to_ne_bytes())
    }

    fn get<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[offset + index])
    }

    /// # Safety
    /// Each pointer in the fields must be valid for what `command` reads or writes through it.
    unsafe fn send(&mut self, command: Command) -> io::Result<RawFd> {
        // SAFETY: the size is that of the buffer, and the caller vouches for the pointers in it.
        match unsafe { libc::syscall(libc::SYS_bpf, command as i32, self.0.as_mut_ptr(), self.0.len()) } {
            ..0 => Err(io::Error::last_os_error()),
            result => Ok(result as RawFd),
        }
    }

    /// # Safety
    /// As for [`Self::send`], and `command` must return a new descriptor.
    unsafe fn open(mut self, command: Command) -> io::Result<OwnedFd> {
        // SAFETY: the caller vouches for both.
        unsafe { self.send(command).map(|fd| OwnedFd::from_raw_fd(fd)) }
    }

    /// Lets the kernel fill these fields with what it knows of `object`.
    ///
    /// # Safety
    /// Each pointer in the fields must be to a buffer as long as its length field says.
    unsafe fn describe(mut self, object: impl AsFd) -> io::Result<Self> {
        let mut request =
            Self::new().fd(0, object).word(4, self.0.len() as u32).pointer(8, self.0.as_mut_ptr());
        // SAFETY: the length is that of the fields, and the caller vouches for the pointers in them.
        unsafe { request.send(Command::ObjGetInfoByFd) }?;
        Ok(self)
    }
}

/// What `bpftool` shows as the name of our maps and programs.
const NAME: &[u8] = b"perfscope";

#[derive(Clone, Copy, Debug)]
pub(crate) enum MapKind {
    /// Up to this many 64-bit keys, each with a word.
    Set(u32),
    /// One value of this many words, zero at first.
    Memory(u32),
    /// A perf event for each of this many CPUs.
    Events(u32),
}

#[derive(Debug)]
pub(crate) struct Map {
    fd: OwnedFd,
    kind: MapKind,
}

impl Map {
    pub(crate) fn create(kind: MapKind) -> io::Result<Self> {
        let (number, key, value, entries) = match kind {
            MapKind::Set(capacity) => (1, 8, 8, capacity),
            MapKind::Memory(words) => (2, 4, words * 8, 1),
            MapKind::Events(cpus) => (4, 4, 4, cpus),
        };
        let fields = Fields::new().word(0, number).word(4, key).word(8, value).word(12, entries);
        // SAFETY: there are no pointers.
        Ok(Self { fd: unsafe { fields.bytes(28, NAME).open(Command::MapCreate) }?, kind })
    }

    pub(crate) fn set_event(&self, cpu: u32, event: impl AsFd) -> io::Result<()> {
        let MapKind::Events(_) = self.kind else { return Err(io::ErrorKind::InvalidInput.into()) };
        let fd = event.as_fd().as_raw_fd();
        // SAFETY: the keys and values of such a map are four bytes, as these are.
        unsafe { Fields::new().fd(0, self).pointer(8, &cpu).pointer(16, &fd).send(Command::MapUpdateElem) }
            .map(drop)
    }

    pub(crate) fn read_memory(&self) -> io::Result<Vec<u64>> {
        let MapKind::Memory(length) = self.kind else { return Err(io::ErrorKind::InvalidInput.into()) };
        let (key, mut words) = (0u32, vec![0u64; length as usize]);
        let mut fields = Fields::new().fd(0, self).pointer(8, &key).pointer(16, words.as_mut_ptr());
        // SAFETY: the key and the value have the sizes that the map was created with.
        unsafe { fields.send(Command::MapLookupElem) }?;
        Ok(words)
    }
}

impl AsFd for Map {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ProgramKind<'a> {
    /// For a kprobe or a uprobe.
    Probe,
    Tracepoint,
    RawTracepoint,
    /// For the fentry or fexit of the function with this type id, in the kernel or a module.
    Trampoline {
        on_return: bool,
        function: u32,
        module: Option<BorrowedFd<'a>>,
    },
}

/// The kernel would not load a program.
#[derive(Debug)]
pub(crate) struct LoadError {
    pub(crate) source: io::Error,
    /// The verifier's last word, if it had one.
    pub(crate) verdict: String,
}

#[derive(Debug)]
pub(crate) struct Program(OwnedFd);

impl Program {
    pub(crate) fn load(kind: ProgramKind<'_>, code: &[Instruction]) -> Result<Self, LoadError> {
        // The tracing helpers are offered only to programs whose licence the kernel knows to suit the GPL.
        const LICENCE: &CStr = c"Dual MIT/GPL";
        let load = |log: &mut [u8]| {
            let mut fields = match kind {
                ProgramKind::Probe => Fields::new().word(0, 2),
                ProgramKind::Tracepoint => Fields::new().word(0, 5),
                ProgramKind::RawTracepoint => Fields::new().word(0, 17),
                ProgramKind::Trampoline { on_return, function, module } => {
                    let fields =
                        Fields::new().word(0, 26).word(68, 24 + u32::from(on_return)).word(108, function);
                    module.into_iter().fold(fields, |fields, module| fields.fd(112, module))
                }
            };
            fields = fields.word(4, code.len() as u32).pointer(8, code.as_ptr());
            fields = fields.pointer(16, LICENCE.as_ptr()).bytes(48, NAME);
            if !log.is_empty() {
                fields = fields.word(24, 1).word(28, log.len() as u32).pointer(32, log.as_mut_ptr());
            }
            // SAFETY: the code and the log go with their lengths, and the licence ends in a NUL.
            unsafe { fields.open(Command::ProgLoad) }.map(Self)
        };
        load(&mut []).or_else(|source| {
            let mut log = vec![0; 1 << 20];
            load(&mut log).map_err(|_| {
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                let verdict = log.lines().rfind(|line| !line.is_empty() && !line.starts_with("processed "));
                LoadError { source, verdict: verdict.unwrap_or_default().to_owned() }
            })
        })
    }

    /// Attaches to the raw tracepoint, or without one to the function that the program was loaded for.
    pub(crate) fn attach(&self, tracepoint: Option<&CStr>) -> io::Result<OwnedFd> {
        let fields = Fields::new().pointer(0, tracepoint.map_or(std::ptr::null(), CStr::as_ptr)).fd(8, self);
        // SAFETY: the name is null or ends in a NUL.
        unsafe { fields.open(Command::RawTracepointOpen) }
    }

    /// How often the kernel skipped the program because a program was already running on that CPU.
    pub(crate) fn misses(&self) -> io::Result<u64> {
        // SAFETY: there are no pointers.
        Ok(u64::from_ne_bytes(unsafe { Fields::new().describe(self) }?.get(208)))
    }
}

impl AsFd for Program {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The kernel's handle on the type information of a loaded module.
pub(super) fn module_types(module: &str) -> io::Result<OwnedFd> {
    let mut id = 0;
    loop {
        let mut next = Fields::new().word(0, id);
        // SAFETY: there are no pointers.
        unsafe { next.send(Command::BtfGetNextId) }?;
        id = u32::from_ne_bytes(next.get(4));
        // SAFETY: there are no pointers.
        let types = match unsafe { Fields::new().word(0, id).open(Command::BtfGetFdById) } {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            types => types?,
        };
        let mut name = [0u8; 128];
        // SAFETY: the name goes with its length.
        unsafe { Fields::new().pointer(16, name.as_mut_ptr()).word(24, name.len() as u32).describe(&types) }?;
        if CStr::from_bytes_until_nul(&name).is_ok_and(|name| name.to_bytes() == module.as_bytes()) {
            return Ok(types);
        }
    }
}
