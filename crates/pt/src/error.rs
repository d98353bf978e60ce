//! What can go wrong. Errors travel in the stream, and decoding goes on after them.

use std::fmt;

/// Why part of a trace could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// There is no PSB packet to start from.
    #[error("no PSB packet to start from")]
    NoPsb,
    /// The bytes are not a packet.
    #[error("unknown packet")]
    BadPacket,
    /// The trace ends inside a packet.
    #[error("a packet is cut short")]
    CutPacket,
    /// The packet may not follow the ones before it.
    #[error("unexpected packet")]
    UnexpectedPacket,
    /// Trace is missing before this point.
    #[error("trace data was lost")]
    Gap,
    /// The processor could not write packets fast enough, and dropped some.
    #[error("the processor's trace buffer overflowed")]
    Overflow,
    /// The image has no code at the address.
    #[error("no code at this address")]
    NoCode,
    /// The code at the address is not an instruction.
    #[error("unknown instruction")]
    BadInstruction,
    /// The packets do not fit the code.
    #[error("the trace does not match the code")]
    Mismatch,
    /// A compressed return belongs to a call that was not decoded.
    #[error("a return from a call that was not decoded")]
    UnknownCaller,
    /// The code loops without a branch that the packets could belong to.
    #[error("the code loops forever")]
    EndlessLoop,
}

/// A fault and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Error {
    /// The offset of the packet in the trace.
    pub offset: u64,
    /// What went wrong.
    pub fault: Fault,
    /// The address that decoding had reached, if any.
    pub ip: Option<u64>,
}

impl Error {
    pub(crate) fn new(offset: u64, fault: Fault) -> Self {
        Self { offset, fault, ip: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {:#x}", self.offset)?;
        if let Some(ip) = self.ip {
            write!(f, ", address {ip:#x}")?;
        }
        write!(f, ": {}", self.fault)
    }
}

impl std::error::Error for Error {}
