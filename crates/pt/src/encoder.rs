//! Writes the packets that a processor would, for tests and simulations.

use std::collections::VecDeque;
use std::mem;

use crate::block::RETURN_STACK_DEPTH;
use crate::{Ip, Mode, Outcomes, Packet};

/// Turns branches into packets, with address and return compression.
///
/// Tell it of every call and of every branch whose target the code does not give. Start with [`Encoder::sync`].
#[derive(Clone, Debug, Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    last_ip: Option<u64>,
    mode: Mode,
    outcomes: Outcomes,
    /// Targets that wait for the outcomes before them.
    deferred: Vec<u64>,
    returns: VecDeque<u64>,
    plain_returns: bool,
    long_tnt: bool,
    defers_targets: bool,
}

impl Encoder {
    /// An encoder of 64-bit code that compresses returns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether a return to just after its call is one bit.
    pub fn compress_returns(&mut self, on: bool) -> &mut Self {
        self.plain_returns = !on;
        self
    }

    /// Sets whether TNT packets hold up to 47 outcomes, and not 6.
    pub fn long_tnt(&mut self, on: bool) -> &mut Self {
        self.flush().long_tnt = on;
        self
    }

    /// Sets whether a TIP waits until the TNT packet that is being filled is full.
    pub fn defer_targets(&mut self, on: bool) -> &mut Self {
        self.defers_targets = on;
        self
    }

    /// A PSB+. `ip` is the next instruction if tracing is on.
    pub fn sync(&mut self, ip: Option<u64>, tsc: Option<u64>) -> &mut Self {
        self.sync_with(ip, tsc.map(Packet::Tsc).as_slice())
    }

    /// A PSB+ that holds further packets, such as TSC, TMA and CBR.
    pub fn sync_with(&mut self, ip: Option<u64>, state: &[Packet]) -> &mut Self {
        self.packet(Packet::Psb).returns.clear();
        self.last_ip = None;
        for &packet in state {
            self.packet(packet);
        }
        self.mode(self.mode);
        if let Some(ip) = ip {
            self.fup(ip);
        }
        self.packet(Packet::PsbEnd)
    }

    /// The code at the next target has this width.
    pub fn mode(&mut self, mode: Mode) -> &mut Self {
        self.mode = mode;
        self.packet(Packet::ModeExec { mode, interrupts: false })
    }

    /// Tracing starts at `ip`.
    pub fn enable(&mut self, ip: u64) -> &mut Self {
        self.with_ip(Packet::TipPge, Some(ip))
    }

    /// A branch, such as a system call, leaves what is traced.
    pub fn disable(&mut self, to: Option<u64>) -> &mut Self {
        self.with_ip(Packet::TipPgd, to)
    }

    /// A conditional branch.
    pub fn conditional(&mut self, taken: bool) -> &mut Self {
        self.outcomes.push(taken);
        let room = if self.long_tnt { Outcomes::MAX } else { Outcomes::MAX_SHORT };
        if self.outcomes.len() == room { self.flush() } else { self }
    }

    /// An indirect or far branch. For a near call, use [`Encoder::call`] as well.
    pub fn indirect(&mut self, to: u64) -> &mut Self {
        self.deferred.push(to);
        if self.defers_targets && self.outcomes.len() > 0 { self } else { self.flush() }
    }

    /// A near call, other than one to the next instruction. It writes nothing.
    pub fn call(&mut self, return_address: u64) -> &mut Self {
        if self.returns.len() == RETURN_STACK_DEPTH {
            self.returns.pop_front();
        }
        self.returns.push_back(return_address);
        self
    }

    /// A near return.
    pub fn ret(&mut self, to: u64) -> &mut Self {
        if self.returns.pop_back() == Some(to) && !self.plain_returns {
            self.conditional(true)
        } else {
            self.with_ip(Packet::Tip, Some(to))
        }
    }

    /// An interrupt before the instruction at `from`. Without `to`, the handler is not traced.
    pub fn interrupt(&mut self, from: u64, to: Option<u64>) -> &mut Self {
        self.fup(from).with_ip(if to.is_some() { Packet::Tip } else { Packet::TipPgd }, to)
    }

    /// Packets are dropped, until the instruction at `resume` if tracing is then on.
    pub fn overflow(&mut self, resume: Option<u64>) -> &mut Self {
        self.packet(Packet::Ovf).returns.clear();
        self.last_ip = None;
        if let Some(ip) = resume { self.fup(ip) } else { self }
    }

    /// A FUP, to give the packet before it an address.
    pub fn fup(&mut self, ip: u64) -> &mut Self {
        self.with_ip(Packet::Fup, Some(ip))
    }

    /// Any packet, as it is.
    pub fn packet(&mut self, packet: Packet) -> &mut Self {
        packet.write(&mut self.flush().bytes);
        self
    }

    /// The number of bytes written since the last [`Encoder::take`].
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Takes the bytes so far. They end between packets, and what follows continues them.
    pub fn take(&mut self) -> Vec<u8> {
        mem::take(&mut self.flush().bytes)
    }

    fn with_ip(&mut self, packet: fn(Ip) -> Packet, address: Option<u64>) -> &mut Self {
        self.flush().write_ip(packet, address);
        self
    }

    fn write_ip(&mut self, packet: fn(Ip) -> Packet, address: Option<u64>) {
        // With nothing to compress against, `!address` differs in every bit and forces a whole address.
        let ip = address.map_or(Ip::Suppressed, |to| Ip::compress(to, self.last_ip.unwrap_or(!to)));
        self.last_ip = address.or(self.last_ip);
        packet(ip).write(&mut self.bytes);
    }

    fn flush(&mut self) -> &mut Self {
        if self.outcomes.len() > 0 {
            Packet::Tnt(mem::take(&mut self.outcomes)).write(&mut self.bytes);
        }
        for to in mem::take(&mut self.deferred) {
            self.write_ip(Packet::Tip, Some(to));
        }
        self
    }
}
