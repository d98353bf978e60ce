//! Numbers for locations. There are too many for the CPU's cache, so a look-up touches one line of memory.

use super::Location;

#[derive(Clone, Copy, Default)]
struct Slot {
    offset: u64,
    /// The binary, and whether it is a return address.
    rest: u32,
    /// The number plus one; 0 in a free slot.
    taken: u32,
}

pub(super) struct Locations {
    pub(super) values: Vec<Location>,
    /// Open addressing, in a power of two of slots of which at most three quarters are taken.
    slots: Vec<Slot>,
}

impl Default for Locations {
    fn default() -> Self {
        Self { values: Vec::new(), slots: vec![Slot::default(); 1024] }
    }
}

impl Locations {
    #[inline]
    pub(super) fn intern(&mut self, location: Location) -> u32 {
        let (offset, rest) = (location.offset, location.binary.0 << 1 | u32::from(location.is_return));
        let slot = find(&mut self.slots, offset, rest);
        if slot.taken != 0 {
            return slot.taken - 1;
        }
        self.values.push(location);
        *slot = Slot { offset, rest, taken: self.values.len() as u32 };
        if self.values.len() * 4 > self.slots.len() * 3 {
            self.grow();
        }
        self.values.len() as u32 - 1
    }

    #[cold]
    fn grow(&mut self) {
        let mut larger = vec![Slot::default(); 2 * self.slots.len()];
        for &slot in self.slots.iter().filter(|slot| slot.taken != 0) {
            *find(&mut larger, slot.offset, slot.rest) = slot;
        }
        self.slots = larger;
    }
}

/// The slot that holds a location, or the free one where it belongs.
#[inline]
fn find(slots: &mut [Slot], offset: u64, rest: u32) -> &mut Slot {
    const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = offset.wrapping_add(u64::from(rest) << 40).wrapping_mul(SPREAD);
    let mut at = ((mixed ^ mixed >> 32).wrapping_mul(SPREAD) >> (64 - slots.len().ilog2())) as usize;
    while slots[at].taken != 0 && (slots[at].offset, slots[at].rest) != (offset, rest) {
        at = (at + 1) & (slots.len() - 1);
    }
    &mut slots[at]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::BinaryIndex;

    #[test]
    fn numbers_survive_growth() {
        let location = |number: u32| Location {
            binary: BinaryIndex(number % 3),
            offset: u64::from(number / 6) << 12,
            is_return: number % 6 > 2,
        };
        let mut locations = Locations::default();
        assert!((0..9000).chain(0..9000).all(|number| locations.intern(location(number)) == number));
    }
}
