//! `perf_event_attr`: what an event counts, and what its samples hold.

mod flags;
mod name;

pub use flags::{AttrFlags, BranchSampleType, ReadFormat, SampleType};

use crate::bytes::{Cursor, Endian, Sink};

/// The PMU of an event: one of the fixed numbers here, or a `type` from sysfs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EventType(pub u32);

impl EventType {
    /// Generic hardware events.
    pub const HARDWARE: Self = Self(0);
    /// Events that the kernel counts itself.
    pub const SOFTWARE: Self = Self(1);
    /// Tracepoints.
    pub const TRACEPOINT: Self = Self(2);
    /// Generic cache events.
    pub const HW_CACHE: Self = Self(3);
    /// The CPU's own event codes.
    pub const RAW: Self = Self(4);
    /// Hardware breakpoints.
    pub const BREAKPOINT: Self = Self(5);
}

/// The description of an event, as `perf_event_open(2)` takes it and perf.data stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Attr {
    /// The PMU.
    pub kind: EventType,
    /// The event within the PMU.
    pub config: u64,
    /// The count between samples, or with [`AttrFlags::FREQ`] the samples a second.
    pub sample_period: u64,
    /// The fields of a sample.
    pub sample_type: SampleType,
    /// The fields of a read.
    pub read_format: ReadFormat,
    /// The switches.
    pub flags: AttrFlags,
    /// How little skid the sampled address may have, from 0 to 3.
    pub precise_ip: u8,
    /// The samples between wake-ups, or with [`AttrFlags::WATERMARK`] the bytes.
    pub wakeup: u32,
    /// The accesses that a breakpoint catches.
    pub bp_type: u32,
    /// More of `config`; a breakpoint's address; a pointer to a probe's function or path.
    pub config1: u64,
    /// More of `config`; a breakpoint's length; a probe's address or offset.
    pub config2: u64,
    /// The branches that a branch stack keeps.
    pub branch_sample_type: BranchSampleType,
    /// The mask of sampled user registers.
    pub sample_regs_user: u64,
    /// The bytes of user stack to copy.
    pub sample_stack_user: u32,
    /// The clock, with [`AttrFlags::USE_CLOCKID`].
    pub clockid: i32,
    /// The mask of registers sampled at the interrupt.
    pub sample_regs_intr: u64,
    /// The bytes of AUX data between wake-ups.
    pub aux_watermark: u32,
    /// The most frames in a call chain; 0 for the system's limit.
    pub sample_max_stack: u16,
    /// The bytes of AUX data in a sample.
    pub aux_sample_size: u32,
    /// The bits that pause and resume AUX tracing.
    pub aux_action: u32,
    /// The value passed with SIGTRAP.
    pub sig_data: u64,
    /// More of `config`.
    pub config3: u64,
    /// More of `config`.
    pub config4: u64,
    /// The fields of later kernels, as they were read. Where they start moves when one of them gets a name.
    #[doc(hidden)]
    pub tail: Vec<u8>,
}

/// The sizes that the structure has had. perf 6.1 reads up to 128.
const SIZES: [usize; 10] = [64, 72, 80, 96, 104, 112, 120, 128, 136, KNOWN_SIZE];
const KNOWN_SIZE: usize = 144;
/// `precise_ip` is the one field of the flags that is wider than a bit.
const PRECISE_SHIFT: u32 = 15;
const FLAG_WIDTHS: [u32; 16] = [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2];

impl Attr {
    /// An event with every other field zero.
    pub fn new(kind: EventType, config: u64) -> Self {
        Self { kind, config, ..Self::default() }
    }

    /// Reads an attribute of any size. Fields past the end of `bytes` are zero.
    pub fn from_bytes(bytes: &[u8], endian: Endian) -> Self {
        let mut padded = bytes.to_vec();
        padded.resize(bytes.len().max(KNOWN_SIZE), 0);
        Self::read(&mut Cursor::new(&padded, endian)).unwrap_or_default()
    }

    fn read(from: &mut Cursor<'_>) -> Option<Self> {
        let (kind, _size) = (EventType(from.get()?), from.get::<u32>()?);
        let (config, sample_period) = (from.get()?, from.get()?);
        let sample_type = SampleType::from_bits_retain(from.get()?);
        let read_format = ReadFormat::from_bits_retain(from.get()?);
        let flags = from.endian.unpack_fields(from.get()?, &FLAG_WIDTHS);
        Some(Self {
            kind,
            config,
            sample_period,
            sample_type,
            read_format,
            flags: AttrFlags::from_bits_retain(flags & !(3 << PRECISE_SHIFT)),
            precise_ip: (flags >> PRECISE_SHIFT & 3) as u8,
            wakeup: from.get()?,
            bp_type: from.get()?,
            config1: from.get()?,
            config2: from.get()?,
            branch_sample_type: BranchSampleType::from_bits_retain(from.get()?),
            sample_regs_user: from.get()?,
            sample_stack_user: from.get()?,
            clockid: from.get()?,
            sample_regs_intr: from.get()?,
            aux_watermark: from.get()?,
            sample_max_stack: (from.get()?, from.get::<u16>()?).0,
            aux_sample_size: from.get()?,
            aux_action: from.get()?,
            sig_data: from.get()?,
            config3: from.get()?,
            config4: from.get()?,
            tail: if from.rest.iter().any(|&byte| byte != 0) { from.rest.to_vec() } else { Vec::new() },
        })
    }

    /// The shortest form that holds every field in use, which the most kernels and readers accept.
    pub fn to_bytes(&self, endian: Endian) -> Vec<u8> {
        self.to_sized_bytes(endian, self.size())
    }

    /// The length of [`Self::to_bytes`].
    pub fn size(&self) -> usize {
        let bytes = self.to_sized_bytes(Endian::Little, KNOWN_SIZE + self.tail.len());
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        SIZES.into_iter().find(|&size| size >= used).unwrap_or(bytes.len().next_multiple_of(8))
    }

    pub(crate) fn to_sized_bytes(&self, endian: Endian, size: usize) -> Vec<u8> {
        let flags =
            self.flags.bits() & !(3 << PRECISE_SHIFT) | u64::from(self.precise_ip & 3) << PRECISE_SHIFT;
        let mut bytes = Vec::with_capacity(KNOWN_SIZE);
        let mut to = Sink::new(&mut bytes, endian);
        to.put(self.kind.0).put(size as u32).put(self.config).put(self.sample_period);
        to.put(self.sample_type.bits())
            .put(self.read_format.bits())
            .put(endian.pack_fields(flags, &FLAG_WIDTHS));
        to.put(self.wakeup).put(self.bp_type).put(self.config1).put(self.config2);
        to.put(self.branch_sample_type.bits()).put(self.sample_regs_user).put(self.sample_stack_user);
        to.put(self.clockid).put(self.sample_regs_intr).put(self.aux_watermark);
        to.put(self.sample_max_stack).put(0u16).put(self.aux_sample_size).put(self.aux_action);
        to.put(self.sig_data).put(self.config3).put(self.config4).put(&self.tail[..]);
        bytes.resize(size, 0);
        bytes
    }
}
