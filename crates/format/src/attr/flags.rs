//! The bit sets of `perf_event_attr`, named as in `perf_event_open(2)`.

bitflags::bitflags! {
    /// The fields that each sample holds.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct SampleType: u64 {
        /// The instruction pointer.
        const IP = 1 << 0;
        /// The process and thread ids.
        const TID = 1 << 1;
        /// The time.
        const TIME = 1 << 2;
        /// A data address.
        const ADDR = 1 << 3;
        /// Counter values.
        const READ = 1 << 4;
        /// The call chain.
        const CALLCHAIN = 1 << 5;
        /// The id of the event, or of the one that it was inherited from.
        const ID = 1 << 6;
        /// The CPU.
        const CPU = 1 << 7;
        /// The count since the last sample.
        const PERIOD = 1 << 8;
        /// The id of the very event that fired.
        const STREAM_ID = 1 << 9;
        /// A payload, such as a tracepoint's fields.
        const RAW = 1 << 10;
        /// The last taken branches.
        const BRANCH_STACK = 1 << 11;
        /// The user-space registers.
        const REGS_USER = 1 << 12;
        /// A copy of the top of the user stack.
        const STACK_USER = 1 << 13;
        /// A cost, such as a latency.
        const WEIGHT = 1 << 14;
        /// Where in the memory hierarchy the data was.
        const DATA_SRC = 1 << 15;
        /// The id, at a place that does not depend on the other fields.
        const IDENTIFIER = 1 << 16;
        /// Why a memory transaction aborted.
        const TRANSACTION = 1 << 17;
        /// The registers at the interrupt.
        const REGS_INTR = 1 << 18;
        /// The physical data address.
        const PHYS_ADDR = 1 << 19;
        /// A piece of hardware trace.
        const AUX = 1 << 20;
        /// The cgroup's id.
        const CGROUP = 1 << 21;
        /// The size of the data's page.
        const DATA_PAGE_SIZE = 1 << 22;
        /// The size of the code's page.
        const CODE_PAGE_SIZE = 1 << 23;
        /// Three costs in place of `WEIGHT`.
        const WEIGHT_STRUCT = 1 << 24;
        // Bits of later kernels are kept.
        const _ = !0;
    }

    /// The fields that a read of a counter holds.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ReadFormat: u64 {
        /// How long the event was enabled.
        const TOTAL_TIME_ENABLED = 1 << 0;
        /// How long it was on the hardware.
        const TOTAL_TIME_RUNNING = 1 << 1;
        /// Each event's id.
        const ID = 1 << 2;
        /// A value for every member of the group.
        const GROUP = 1 << 3;
        /// Each event's number of lost samples.
        const LOST = 1 << 4;
        // Bits of later kernels are kept.
        const _ = !0;
    }

    /// The switches of an event.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AttrFlags: u64 {
        /// Starts switched off.
        const DISABLED = 1 << 0;
        /// Follows new threads and children.
        const INHERIT = 1 << 1;
        /// Must always be on the PMU.
        const PINNED = 1 << 2;
        /// Must be the only group on the PMU.
        const EXCLUSIVE = 1 << 3;
        /// Does not count user space.
        const EXCLUDE_USER = 1 << 4;
        /// Does not count the kernel.
        const EXCLUDE_KERNEL = 1 << 5;
        /// Does not count the hypervisor.
        const EXCLUDE_HV = 1 << 6;
        /// Does not count the idle task.
        const EXCLUDE_IDLE = 1 << 7;
        /// Reports executable mappings.
        const MMAP = 1 << 8;
        /// Reports thread names.
        const COMM = 1 << 9;
        /// The period is a frequency in Hz.
        const FREQ = 1 << 10;
        /// Keeps counts per task.
        const INHERIT_STAT = 1 << 11;
        /// Switches on at the next `exec`.
        const ENABLE_ON_EXEC = 1 << 12;
        /// Reports forks and exits.
        const TASK = 1 << 13;
        /// The wake-up threshold is in bytes.
        const WATERMARK = 1 << 14;
        /// Reports other mappings too.
        const MMAP_DATA = 1 << 17;
        /// Every record ends with its thread, time and id.
        const SAMPLE_ID_ALL = 1 << 18;
        /// Does not count the host.
        const EXCLUDE_HOST = 1 << 19;
        /// Does not count guests.
        const EXCLUDE_GUEST = 1 << 20;
        /// Leaves kernel frames out of call chains.
        const EXCLUDE_CALLCHAIN_KERNEL = 1 << 21;
        /// Leaves user frames out of call chains.
        const EXCLUDE_CALLCHAIN_USER = 1 << 22;
        /// Reports mappings with their inode.
        const MMAP2 = 1 << 23;
        /// Marks the names that come from `exec`.
        const COMM_EXEC = 1 << 24;
        /// Takes times from the chosen clock.
        const USE_CLOCKID = 1 << 25;
        /// Reports context switches.
        const CONTEXT_SWITCH = 1 << 26;
        /// Fills the ring from its end.
        const WRITE_BACKWARD = 1 << 27;
        /// Reports namespaces.
        const NAMESPACES = 1 << 28;
        /// Reports kernel symbols that come and go.
        const KSYMBOL = 1 << 29;
        /// Reports BPF programs that come and go.
        const BPF_EVENT = 1 << 30;
        /// Writes its records into the AUX area.
        const AUX_OUTPUT = 1 << 31;
        /// Reports cgroups.
        const CGROUP = 1 << 32;
        /// Reports changes to kernel code.
        const TEXT_POKE = 1 << 33;
        /// Reports mappings with their build id.
        const BUILD_ID = 1 << 34;
        /// Follows new threads only.
        const INHERIT_THREAD = 1 << 35;
        /// Ends at the next `exec`.
        const REMOVE_ON_EXEC = 1 << 36;
        /// Sends SIGTRAP when it fires.
        const SIGTRAP = 1 << 37;
        /// Takes user frames on the return to user space.
        const DEFER_CALLCHAIN = 1 << 38;
        /// Reports those deferred frames.
        const DEFER_OUTPUT = 1 << 39;
        // Bits of later kernels are kept.
        const _ = !0;
    }

    /// Which branches a branch stack keeps, and what it says of them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct BranchSampleType: u64 {
        /// To user space.
        const USER = 1 << 0;
        /// To the kernel.
        const KERNEL = 1 << 1;
        /// To the hypervisor.
        const HV = 1 << 2;
        /// Of any kind.
        const ANY = 1 << 3;
        /// Calls, system calls and interrupts.
        const ANY_CALL = 1 << 4;
        /// Returns.
        const ANY_RETURN = 1 << 5;
        /// Indirect calls.
        const IND_CALL = 1 << 6;
        /// Aborts of memory transactions.
        const ABORT_TX = 1 << 7;
        /// Inside a memory transaction.
        const IN_TX = 1 << 8;
        /// Outside any.
        const NO_TX = 1 << 9;
        /// Conditional branches.
        const COND = 1 << 10;
        /// The calls that have not yet returned.
        const CALL_STACK = 1 << 11;
        /// Indirect jumps.
        const IND_JUMP = 1 << 12;
        /// Direct calls.
        const CALL = 1 << 13;
        /// Without prediction flags.
        const NO_FLAGS = 1 << 14;
        /// Without cycle counts.
        const NO_CYCLES = 1 << 15;
        /// With each branch's kind.
        const TYPE_SAVE = 1 << 16;
        /// With the hardware's index of the newest entry.
        const HW_INDEX = 1 << 17;
        /// With each branch's privilege level.
        const PRIV_SAVE = 1 << 18;
        /// With event counts for each branch.
        const COUNTERS = 1 << 19;
        // Bits of later kernels are kept.
        const _ = !0;
    }
}
