//! perf's names for branch filters and registers.

use perfscope_format::BranchSampleType as Branch;

use crate::{Error, Result};

const LEVELS: Branch = Branch::USER.union(Branch::KERNEL).union(Branch::HV);
/// These say what an entry holds, and select no branch.
const DETAILS: Branch = Branch::NO_FLAGS
    .union(Branch::NO_CYCLES)
    .union(Branch::TYPE_SAVE)
    .union(Branch::HW_INDEX)
    .union(Branch::PRIV_SAVE)
    .union(Branch::COUNTERS);

const BRANCH_FILTERS: [(&str, Branch); 20] = [
    ("u", Branch::USER),
    ("k", Branch::KERNEL),
    ("hv", Branch::HV),
    ("any", Branch::ANY),
    ("any_call", Branch::ANY_CALL),
    ("any_ret", Branch::ANY_RETURN),
    ("ind_call", Branch::IND_CALL),
    ("abort_tx", Branch::ABORT_TX),
    ("in_tx", Branch::IN_TX),
    ("no_tx", Branch::NO_TX),
    ("cond", Branch::COND),
    ("ind_jmp", Branch::IND_JUMP),
    ("call", Branch::CALL),
    ("no_flags", Branch::NO_FLAGS),
    ("no_cycles", Branch::NO_CYCLES),
    ("save_type", Branch::TYPE_SAVE),
    ("stack", Branch::CALL_STACK),
    ("hw_index", Branch::HW_INDEX),
    ("priv", Branch::PRIV_SAVE),
    ("counter", Branch::COUNTERS),
];

/// Reads a list such as `any_call,u`. One that selects no kind of branch selects any.
pub fn parse_branch_filter(list: &str) -> Result<Branch> {
    let names = BRANCH_FILTERS.map(|(name, _)| name);
    let mut filter = Branch::empty();
    for name in list.split(',') {
        filter |= BRANCH_FILTERS[position(&names, name, "branch filter")?].1;
    }
    Ok(if (LEVELS | DETAILS).contains(filter) { filter | Branch::ANY } else { filter })
}

/// The registers by their bit in a mask. The kernel refuses those that are left unnamed.
#[cfg(target_arch = "x86_64")]
const REGISTERS: &[&str] = &[
    "ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", "flags", "cs", "ss", "", "", "", "", "r8", "r9",
    "r10", "r11", "r12", "r13", "r14", "r15",
];
#[cfg(target_arch = "aarch64")]
const REGISTERS: &[&str] = &[
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
    "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "lr",
    "sp", "pc",
];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const REGISTERS: &[&str] = &[];

/// The mask of a list such as `ax,sp`, or of every general register for `all`.
pub fn parse_registers(list: &str) -> Result<u64> {
    if REGISTERS.is_empty() {
        return Err(Error::Invalid("registers can be sampled only on x86-64 and arm64".into()));
    }
    let names: Vec<_> = if list == "all" { named(REGISTERS).collect() } else { list.split(',').collect() };
    names.into_iter().try_fold(0, |mask, name| Ok(mask | 1 << position(REGISTERS, name, "register")?))
}

fn named<'a>(names: &[&'a str]) -> impl Iterator<Item = &'a str> {
    names.iter().copied().filter(|name| !name.is_empty())
}

fn position(names: &[&str], name: &str, noun: &str) -> Result<usize> {
    names.iter().position(|known| !known.is_empty() && known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let choices = named(names).collect::<Vec<_>>().join(" ");
        Error::Invalid(format!("unknown {noun} '{}': choose from {choices}", name.escape_debug()))
    })
}
