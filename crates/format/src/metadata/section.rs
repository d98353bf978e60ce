//! The feature sections as types, for [`Metadata::get`](crate::Metadata::get) and
//! [`Metadata::set`](crate::Metadata::set).

use super::Feature;
use crate::bytes::{Cursor, Endian, Field, Sink, until_nul};
use crate::record::{CpuMode, RawRecord, RecordType, Records, misc, write_record};

/// A feature section with a known layout.
pub trait Section: Sized {
    /// Its number.
    const FEATURE: Feature;

    /// Reads it, or gives `None` if it is malformed.
    fn parse(bytes: &[u8], endian: Endian) -> Option<Self>;

    /// Writes it.
    fn to_bytes(&self, endian: Endian) -> Vec<u8>;
}

macro_rules! sections {
    ($($(#[$doc:meta])* $feature:ident => $name:ident($type:ty),)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub $type);

        impl Section for $name {
            const FEATURE: Feature = Feature::$feature;

            fn parse(bytes: &[u8], endian: Endian) -> Option<Self> {
                Cursor::new(bytes, endian).get().map(Self)
            }

            fn to_bytes(&self, endian: Endian) -> Vec<u8> {
                let mut bytes = Vec::new();
                self.0.write(&mut Sink::new(&mut bytes, endian));
                bytes
            }
        }
    )*};
}

sections! {
    /// The host's name.
    HOSTNAME => Hostname(String),
    /// The kernel's release, as `uname -r` gives it.
    OSRELEASE => OsRelease(String),
    /// The recorder's version.
    VERSION => Version(String),
    /// The architecture, as `uname -m` gives it.
    ARCH => Arch(String),
    /// The number of CPUs.
    NRCPUS => NrCpus(CpuCount),
    /// The CPU's model name.
    CPUDESC => CpuDesc(String),
    /// The CPU's vendor and model numbers, such as `GenuineIntel,6,85,4`.
    CPUID => CpuId(String),
    /// The size of memory in KiB.
    TOTAL_MEM => TotalMem(u64),
    /// The recorder's command line.
    CMDLINE => Cmdline(Vec<String>),
    /// Which CPUs share sockets and cores.
    CPU_TOPOLOGY => CpuTopology(Siblings),
    /// The memory nodes.
    NUMA_TOPOLOGY => NumaTopology(Vec<NumaNode>),
    /// The PMUs' type numbers.
    PMU_MAPPINGS => PmuMappings(Vec<Pmu>),
    /// The groups that have more than one event.
    GROUP_DESC => GroupDesc(Vec<Group>),
    /// The CPU's caches.
    CACHE => Caches(CacheTable),
    /// The times of the first and last sample.
    SAMPLE_TIME => SampleTime(TimeSpan),
    /// The clock's resolution in nanoseconds.
    CLOCKID => ClockResolution(u64),
    /// How records are compressed.
    COMPRESSED => Compressed(CompressionInfo),
    /// The capabilities of the CPU's PMU.
    CPU_PMU_CAPS => CpuPmuCaps(Vec<Pair>),
    /// One moment on both the recording's clock and the wall clock.
    CLOCK_DATA => ClockData(ClockReading),
    /// Each core type's PMU, with its list of CPUs.
    HYBRID_TOPOLOGY => HybridTopology(Vec<Pair>),
    /// The capabilities of other PMUs.
    PMU_CAPS => PmuCaps(Vec<PmuCapabilities>),
}

stored_in_order! {
    /// The number of CPUs.
    CpuCount {
        /// Those that could be online.
        available: u32,
        /// Those that were.
        online: u32,
    }

    /// Lists of CPUs, such as `0-3,8`. Later versions add each CPU's ids, which stay in the section's bytes.
    Siblings {
        /// Those of each socket.
        sockets: Vec<String>,
        /// Those of each core.
        cores: Vec<String>,
    }

    /// A memory node.
    NumaNode {
        /// Its number.
        node: u32,
        /// Its memory in KiB.
        total: u64,
        /// Its free memory in KiB.
        free: u64,
        /// Its list of CPUs.
        cpus: String,
    }

    /// A PMU.
    Pmu {
        /// Its events' [`EventType`](crate::EventType).
        kind: u32,
        /// Its name in sysfs.
        name: String,
    }

    /// A group of events, which lie side by side in the event table.
    Group {
        /// Its name, or `{anon_group}`.
        name: String,
        /// The position of the first.
        leader: u32,
        /// How many there are, the leader included.
        members: u32,
    }

    /// The CPU's caches.
    CacheTable {
        /// 1.
        version: u32,
        /// The caches.
        caches: Vec<Cache>,
    }

    /// A cache.
    Cache {
        /// Its level, from 1.
        level: u32,
        /// The bytes in a line.
        line_size: u32,
        /// The number of sets.
        sets: u32,
        /// The lines in a set.
        ways: u32,
        /// `Data`, `Instruction` or `Unified`.
        kind: String,
        /// Its size, such as `32K`.
        size: String,
        /// The list of CPUs that share it.
        cpus: String,
    }

    /// Two times in nanoseconds.
    TimeSpan {
        /// The earlier.
        first: u64,
        /// The later.
        last: u64,
    }

    /// How records are compressed.
    CompressionInfo {
        /// 0.
        version: u32,
        /// 1 for zstd.
        kind: u32,
        /// The level.
        level: u32,
        /// The ratio achieved.
        ratio: u32,
        /// The most that one compressed record inflates to.
        inflated_limit: u32,
    }

    /// A name and its value.
    Pair {
        /// The name.
        name: String,
        /// The value.
        value: String,
    }

    /// One moment on two clocks.
    ClockReading {
        /// 1.
        version: u32,
        /// The recording's clock.
        clockid: u32,
        /// Nanoseconds since 1970.
        wall_time: u64,
        /// Nanoseconds on the recording's clock.
        clock_time: u64,
    }

    /// A PMU's `caps` folder in sysfs.
    PmuCapabilities {
        /// The files in it.
        capabilities: Vec<Pair>,
        /// The PMU.
        pmu: String,
    }
}

/// The build ids of sampled binaries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BuildIds(pub Vec<BuildId>);

/// The build id of a binary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BuildId {
    /// Where the binary runs.
    pub mode: CpuMode,
    /// The guest's process, or -1 for the host.
    pub machine: i32,
    /// The id, of at most 20 bytes. Recorders before Linux 5.11 pad a shorter one with zeros.
    pub id: Vec<u8>,
    /// The binary's path.
    pub path: String,
}

impl BuildId {
    fn read(raw: &RawRecord<'_>, endian: Endian) -> Option<Self> {
        let mut from = Cursor::new(raw.body(), endian);
        let (machine, id) = (from.get()?, from.take(24)?);
        let length = if raw.misc & misc::BUILD_ID_SIZE != 0 { id[20].min(20) } else { 20 };
        let path = String::from_utf8_lossy(until_nul(from.rest)).into_owned();
        Some(Self { mode: raw.cpu_mode(), machine, id: id[..length.into()].to_vec(), path })
    }
}

impl Section for BuildIds {
    const FEATURE: Feature = Feature::BUILD_ID;

    fn parse(bytes: &[u8], endian: Endian) -> Option<Self> {
        Some(Self(Records::new(bytes, endian).filter_map(|raw| BuildId::read(&raw, endian)).collect()))
    }

    fn to_bytes(&self, endian: Endian) -> Vec<u8> {
        let mut bytes = Vec::new();
        for entry in &self.0 {
            let misc = entry.mode as u16 | misc::BUILD_ID_SIZE;
            // A path too long for a record is far too long for the kernel, so it names no file.
            let _ = write_record(&mut Sink::new(&mut bytes, endian), RecordType::BUILD_ID, misc, |to| {
                to.put(entry.machine).padded(&entry.id, 20).padded(&[entry.id.len().min(20) as u8], 4);
                to.padded(entry.path.as_bytes(), (entry.path.len() + 5).next_multiple_of(8) - 4);
            });
        }
        bytes
    }
}
