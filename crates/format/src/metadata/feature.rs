//! The numbers of the feature sections.

/// The number of a feature section, below 256. Vendors use those from 128.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Feature(pub u32);

named_numbers! { Feature:
    /// The formats of tracepoints.
    TRACING_DATA = 1,
    /// The build ids of sampled binaries.
    BUILD_ID = 2,
    /// The host's name.
    HOSTNAME = 3,
    /// The kernel's release.
    OSRELEASE = 4,
    /// The recorder's version.
    VERSION = 5,
    /// The architecture.
    ARCH = 6,
    /// The number of CPUs.
    NRCPUS = 7,
    /// The CPU's model name.
    CPUDESC = 8,
    /// The CPU's vendor and model numbers.
    CPUID = 9,
    /// The size of memory.
    TOTAL_MEM = 10,
    /// The recorder's command line.
    CMDLINE = 11,
    /// The events' names.
    EVENT_DESC = 12,
    /// Which CPUs share cores and sockets.
    CPU_TOPOLOGY = 13,
    /// The memory nodes.
    NUMA_TOPOLOGY = 14,
    /// Samples have branch stacks; the section is empty.
    BRANCH_STACK = 15,
    /// The PMUs' type numbers.
    PMU_MAPPINGS = 16,
    /// The event groups.
    GROUP_DESC = 17,
    /// Where the pieces of hardware trace are.
    AUXTRACE = 18,
    /// It is from `perf stat record`; the section is empty.
    STAT = 19,
    /// The CPU's caches.
    CACHE = 20,
    /// The times of the first and last sample.
    SAMPLE_TIME = 21,
    /// The layout of physical memory.
    MEM_TOPOLOGY = 22,
    /// The clock's resolution.
    CLOCKID = 23,
    /// The recording is a folder of files.
    DIR_FORMAT = 24,
    /// The loaded BPF programs.
    BPF_PROG_INFO = 25,
    /// Their type information.
    BPF_BTF = 26,
    /// How records are compressed.
    COMPRESSED = 27,
    /// The capabilities of the CPU's PMU.
    CPU_PMU_CAPS = 28,
    /// One moment on both the recording's clock and the wall clock.
    CLOCK_DATA = 29,
    /// The CPUs of each core type.
    HYBRID_TOPOLOGY = 30,
    /// The capabilities of other PMUs.
    PMU_CAPS = 31,
    /// Our [private sections](crate::PrivateSection), which perf ignores.
    PERFSCOPE = 250,
}
