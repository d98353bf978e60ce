//! Time in TSC ticks, from TSC, TMA, MTC, CYC and CBR packets.

use crate::{Packet, Timing};

/// Follows timing packets.
///
/// A PSB makes it forget what it has measured, so that the time does not depend on where decoding began.
/// That also keeps packets that are dropped before a PSB (erratum SKL168) out of the measurements.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    timing: Timing,
    /// The time of the last TSC or MTC packet.
    exact: Option<u64>,
    /// What cycles have added since, in 2^-32 ticks.
    estimated: u128,
    /// The cycles since, unless some may have been dropped.
    cycles: Option<u64>,
    /// 2^-32 ticks a cycle, from the CBR packet or else measured between MTC packets; 0 if unknown.
    stated_rate: u64,
    measured_rate: u64,
    crystal: Option<Crystal>,
}

/// The crystal clock, since a TMA packet tied it to the TSC.
#[derive(Clone, Copy, Debug)]
struct Crystal {
    origin: u64,
    elapsed: u64,
    last_reading: u32,
    /// Whether the last reading was the TMA's, which has only 16 bits.
    from_tma: bool,
}

impl Clock {
    /// A clock that knows no time yet.
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            exact: None,
            estimated: 0,
            cycles: None,
            stated_rate: 0,
            measured_rate: 0,
            crystal: None,
        }
    }

    /// The low 56 bits of the TSC. Cycles give an estimate, which the next packet may correct backwards.
    #[inline]
    pub fn now(&self) -> Option<u64> {
        Some(self.exact?.saturating_add((self.estimated >> 32) as u64))
    }

    /// Takes the next packet of any kind into account.
    #[inline]
    pub fn update(&mut self, packet: Packet) {
        match packet {
            Packet::Tsc(tsc) => {
                self.set(tsc);
                self.crystal = None;
            }
            Packet::Tma { ctc, fast_counter } => {
                self.crystal = self.exact.map(|tsc| Crystal {
                    origin: tsc.saturating_sub(fast_counter.into()),
                    elapsed: 0,
                    last_reading: ctc.into(),
                    from_tma: true,
                });
            }
            Packet::Mtc(reading) => self.read_crystal(reading),
            Packet::Cyc(cycles) => self.add_cycles(cycles),
            Packet::Cbr(0) => self.stated_rate = 0,
            Packet::Cbr(ratio) => {
                self.stated_rate = (u64::from(self.timing.nominal_ratio) << 32).div_ceil(ratio.into());
            }
            Packet::Psb | Packet::Ovf => (self.measured_rate, self.cycles) = (0, None),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn add_cycles(&mut self, cycles: u64) {
        let rate = if self.stated_rate != 0 { self.stated_rate } else { self.measured_rate };
        self.cycles = self.cycles.map(|earlier| earlier.saturating_add(cycles));
        self.estimated = self.estimated.saturating_add(u128::from(cycles) * u128::from(rate));
    }

    pub(crate) fn read_crystal(&mut self, reading: u8) {
        let (Some(crystal), (numerator @ 1.., denominator @ 1..)) =
            (&mut self.crystal, self.timing.tsc_per_crystal)
        else {
            return;
        };
        let period = self.timing.mtc_period.min(15);
        let reading = u32::from(reading) << period;
        let known_bits = if crystal.from_tma { (period + 8).min(16) } else { period + 8 };
        crystal.elapsed += u64::from(reading.wrapping_sub(crystal.last_reading) & ((1 << known_bits) - 1));
        (crystal.last_reading, crystal.from_tma) = (reading, false);
        let ticks = crystal.elapsed.saturating_mul(numerator.into()) / u64::from(denominator);
        let tsc = crystal.origin.saturating_add(ticks);
        if let (Some(before), Some(cycles @ 1..)) = (self.exact, self.cycles) {
            self.measured_rate = (tsc.saturating_sub(before).min(u32::MAX.into()) << 32).div_ceil(cycles);
        }
        self.set(tsc);
    }

    fn set(&mut self, tsc: u64) {
        (self.exact, self.estimated, self.cycles) = (Some(tsc), 0, Some(0));
    }
}
