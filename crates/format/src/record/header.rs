//! The numbers in a record's header.

/// The type of a record. The kernel's are below 64, perf's own from 64, and vendors' from 32768.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RecordType(pub u32);

named_numbers! { RecordType:
    /// A mapping.
    MMAP = 1,
    /// Records that a full ring dropped.
    LOST = 2,
    /// A thread's name.
    COMM = 3,
    /// A thread's end.
    EXIT = 4,
    /// The kernel stopped an event that fired too often.
    THROTTLE = 5,
    /// The kernel restarted it.
    UNTHROTTLE = 6,
    /// A new thread or process.
    FORK = 7,
    /// The counts of a thread that ended.
    READ = 8,
    /// A sample.
    SAMPLE = 9,
    /// A mapping, with the file's identity.
    MMAP2 = 10,
    /// New data in the AUX area.
    AUX = 11,
    /// The thread that an instruction trace starts in.
    ITRACE_START = 12,
    /// Samples that were dropped.
    LOST_SAMPLES = 13,
    /// A context switch of a followed thread.
    SWITCH = 14,
    /// A context switch on a followed CPU.
    SWITCH_CPU_WIDE = 15,
    /// A thread's namespaces.
    NAMESPACES = 16,
    /// Kernel code that came or went.
    KSYMBOL = 17,
    /// A BPF program that came or went.
    BPF_EVENT = 18,
    /// A cgroup's path.
    CGROUP = 19,
    /// A change to kernel code.
    TEXT_POKE = 20,
    /// The hardware's id for an event that writes to the AUX area.
    AUX_OUTPUT_HW_ID = 21,
    /// The user frames of earlier samples.
    CALLCHAIN_DEFERRED = 22,
    /// An event, in a pipe.
    ATTR = 64,
    /// An event's name, in old pipes.
    EVENT_TYPE = 65,
    /// The tracepoint formats, in a pipe.
    TRACING_DATA = 66,
    /// A build id, in a pipe.
    BUILD_ID = 67,
    /// The recorder has been through every ring once.
    FINISHED_ROUND = 68,
    /// The ring, CPU and thread of each event id.
    ID_INDEX = 69,
    /// How to decode a hardware trace.
    AUXTRACE_INFO = 70,
    /// A piece of hardware trace.
    AUXTRACE = 71,
    /// An error in decoding one.
    AUXTRACE_ERROR = 72,
    /// The followed threads.
    THREAD_MAP = 73,
    /// The followed CPUs.
    CPU_MAP = 74,
    /// The settings of `perf stat record`.
    STAT_CONFIG = 75,
    /// One of its readings.
    STAT = 76,
    /// The end of one of its intervals.
    STAT_ROUND = 77,
    /// An event's name, unit, scale or CPUs.
    EVENT_UPDATE = 78,
    /// How to turn cycle-clock values into times.
    TIME_CONV = 79,
    /// A feature section, in a pipe.
    FEATURE = 80,
    /// Compressed records.
    COMPRESSED = 81,
    /// The end of the records that describe the state at the start.
    FINISHED_INIT = 82,
    /// Compressed records, padded to eight bytes.
    COMPRESSED2 = 83,
    /// Values that a BPF program declares.
    BPF_METADATA = 84,
}

impl RecordType {
    /// Whether the kernel defines it, so that it may end with a [`SampleId`](super::SampleId).
    #[inline]
    pub fn is_kernel(self) -> bool {
        self < Self::ATTR
    }

    /// Whether a reader takes it into the [`Metadata`](crate::Metadata). A rewrite leaves these out,
    /// because the writer stores the metadata itself.
    #[inline]
    pub fn is_metadata(self) -> bool {
        matches!(self, Self::ATTR | Self::EVENT_TYPE | Self::TRACING_DATA | Self::BUILD_ID | Self::FEATURE)
    }
}

/// Where the CPU was running: the low bits of a record's `misc`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CpuMode {
    /// Not said.
    #[default]
    Unknown = 0,
    /// The kernel.
    Kernel = 1,
    /// User space.
    User = 2,
    /// The hypervisor.
    Hypervisor = 3,
    /// A guest's kernel.
    GuestKernel = 4,
    /// A guest's user space.
    GuestUser = 5,
}

impl CpuMode {
    /// The mode in a record's `misc`.
    #[inline]
    pub fn from_misc(misc: u16) -> Self {
        use CpuMode::*;
        // A table in the expression would be built on the stack at each call.
        static MODES: [CpuMode; 8] =
            [Unknown, Kernel, User, Hypervisor, GuestKernel, GuestUser, Unknown, Unknown];
        MODES[usize::from(misc & 7)]
    }
}

/// The flags in a record's `misc`. Their meaning depends on its type.
pub mod misc {
    /// MMAP, MMAP2: the mapping is not executable.
    pub const MMAP_DATA: u16 = 1 << 13;
    /// COMM: the name comes from `exec`.
    pub const COMM_EXEC: u16 = 1 << 13;
    /// FORK: the process already ran when recording began, and has mappings of its own.
    pub const FORK_EXEC: u16 = 1 << 13;
    /// SWITCH: the thread leaves the CPU.
    pub const SWITCH_OUT: u16 = 1 << 13;
    /// SWITCH: it leaves though it could still run.
    pub const SWITCH_OUT_PREEMPT: u16 = 1 << 14;
    /// SAMPLE: the address has no skid.
    pub const EXACT_IP: u16 = 1 << 14;
    /// MMAP2: the file is identified by its build id.
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    /// BUILD_ID: the id's length is stored.
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    /// LOST_SAMPLES: a BPF filter dropped them on purpose.
    pub const LOST_SAMPLES_BPF: u16 = 1 << 15;
}
