//! Which return values make a hit, and how a register is read as one.

use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::Error;

const ERROR_NUMBERS: RangeInclusive<i64> = -4095..=-1;

/// Which returns count as hits. It parses from `error` and `ret=N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum When {
    /// All.
    Always,
    /// Those from -4095 to -1: a negated error number, an error pointer, or C's -1.
    Error,
    /// Those of this value.
    Equals(i64),
}

impl FromStr for When {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = |text: &str| match text.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16).ok().map(|bits| bits as i64),
            None => text.parse().ok(),
        };
        let when = if text == "error" {
            Some(Self::Error)
        } else {
            text.strip_prefix("ret=").and_then(number).map(Self::Equals)
        };
        when.ok_or_else(|| Error::Invalid("expected `error` or `ret=N`, such as ret=-22 or ret=0x10".into()))
    }
}

/// The type of a return value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ValueType {
    /// An `int` or a `long`: a function that returns the `int` -1 leaves the register's upper half zero.
    Unknown,
    Known {
        bytes: u32,
        signed: bool,
    },
}

impl ValueType {
    /// The bits of the register that belong to the value.
    pub(super) fn mask(self) -> u64 {
        match self {
            Self::Unknown => u64::MAX,
            Self::Known { bytes, .. } => u64::MAX >> (64 - 8 * bytes),
        }
    }

    /// The patterns of those bits that `when` accepts. It is empty if the type has no such value.
    pub(super) fn accepted(self, when: When) -> Vec<RangeInclusive<u64>> {
        let (first, last) = match when {
            When::Always => return vec![0..=self.mask()],
            When::Error => ERROR_NUMBERS.into_inner(),
            When::Equals(value) => (value, value),
        };
        let masks = if self == Self::Unknown { vec![u64::MAX, u32::MAX.into()] } else { vec![self.mask()] };
        let fits = |&mask: &u64| if first < 0 { !first as u64 <= mask >> 1 } else { first as u64 <= mask };
        masks.into_iter().filter(fits).map(|mask| first as u64 & mask..=last as u64 & mask).collect()
    }

    /// The number that masked `bits` stand for, given that `when` accepted them.
    pub(super) fn value(self, bits: u64, when: When) -> i64 {
        let as_int = u32::try_from(bits).map(|low| i64::from(low as i32));
        match (self, when) {
            (_, When::Equals(value)) => value,
            (Self::Known { bytes, signed: true }, _) | (Self::Known { bytes, .. }, When::Error) => {
                (bits << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)
            }
            (Self::Known { .. }, _) => bits as i64,
            (Self::Unknown, _) => {
                as_int.ok().filter(|value| ERROR_NUMBERS.contains(value)).unwrap_or(bits as i64)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INT: ValueType = ValueType::Known { bytes: 4, signed: true };
    const BOOL: ValueType = ValueType::Known { bytes: 1, signed: false };
    const POINTER: ValueType = ValueType::Known { bytes: 8, signed: false };

    #[test]
    fn a_register_is_judged_by_the_type_of_its_value() {
        let cases = [
            (ValueType::Unknown, "error", 0xffff_ffea, Some(-22)),
            (ValueType::Unknown, "error", -22i64 as u64, Some(-22)),
            (ValueType::Unknown, "error", 0x7fff_ffff_ffea, None),
            (ValueType::Unknown, "error", -4096i64 as u64, None),
            (ValueType::Unknown, "error", 0, None),
            (ValueType::Unknown, "ret=-5000", u64::from(-5000i32 as u32), Some(-5000)),
            (ValueType::Unknown, "ret=0x100000001", 1, None),
            (ValueType::Unknown, "ret=0", 1 << 32, None),
            (INT, "error", 0xdead_beef_ffff_fffe, Some(-2)),
            (INT, "ret=0", 1 << 32, Some(0)),
            (POINTER, "error", -12i64 as u64, Some(-12)),
            (POINTER, "error", 0xffff_fff4, None),
            (BOOL, "ret=1", 0x7701, Some(1)),
            (BOOL, "ret=257", 0x0101, None),
            (BOOL, "error", 0xff, None),
        ];
        for (kind, text, register, expected) in cases {
            let (when, bits) = (text.parse().unwrap(), register & kind.mask());
            let is_hit = kind.accepted(when).iter().any(|range| range.contains(&bits));
            assert_eq!(is_hit.then(|| kind.value(bits, when)), expected, "{kind:?} {text} {register:#x}");
        }
    }

    #[test]
    fn other_conditions_are_refused() {
        for text in ["", "errors", "ret", "ret=", "ret=x", "ret=0x", "ret=99999999999999999999"] {
            assert!(text.parse::<When>().is_err(), "{text}");
        }
    }
}
