//! Numbers and names as bytes, several times faster than `write!`.

use std::fmt;
use std::io::Write;

use crate::export::printable;

/// Appends to a line. A `width` is the least number of columns, filled with spaces on the left.
pub(crate) trait Text {
    fn put(&mut self, text: impl AsRef<[u8]>) -> &mut Self;
    fn right(&mut self, text: impl AsRef<[u8]>, width: usize) -> &mut Self;
    fn decimal(&mut self, value: impl Into<i128>, width: usize) -> &mut Self;
    /// With zeros in front, up to `digits`.
    fn digits(&mut self, value: u64, digits: usize) -> &mut Self;
    fn hex(&mut self, value: u64, width: usize) -> &mut Self;
    /// A name from the recording, with what a terminal would obey spelled out.
    fn name(&mut self, name: &str) -> &mut Self;
    /// For what is too rare to need speed.
    fn format(&mut self, arguments: fmt::Arguments<'_>) -> &mut Self;
}

const SHORT: usize = 32;

/// Appends the first `length` bytes. A copy of a fixed size is two instructions, and any other is a call.
#[inline]
fn put_short(out: &mut Vec<u8>, bytes: &[u8; SHORT], length: usize) {
    let end = out.len() + length;
    out.extend_from_slice(bytes);
    out.truncate(end);
}

#[inline]
fn put_number(out: &mut Vec<u8>, mut value: u64, width: usize, fill: u8) -> &mut Vec<u8> {
    let digits = value.checked_ilog10().unwrap_or(0) as usize + 1;
    put_short(out, &[fill; SHORT], width.clamp(digits, SHORT));
    for place in out.iter_mut().rev().take(digits) {
        *place = b'0' + (value % 10) as u8;
        value /= 10;
    }
    out
}

impl Text for Vec<u8> {
    #[inline]
    fn put(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(text.as_ref());
        self
    }

    #[inline]
    fn right(&mut self, text: impl AsRef<[u8]>, width: usize) -> &mut Self {
        match width.saturating_sub(text.as_ref().len()) {
            0 => {}
            padding @ ..=SHORT => put_short(self, &[b' '; SHORT], padding),
            padding => self.resize(self.len() + padding, b' '),
        }
        self.put(text)
    }

    #[inline]
    fn decimal(&mut self, value: impl Into<i128>, width: usize) -> &mut Self {
        match value.into() {
            value @ 0.. => put_number(self, value as u64, width, b' '),
            negative => self.right(negative.to_string(), width),
        }
    }

    #[inline]
    fn digits(&mut self, value: u64, digits: usize) -> &mut Self {
        put_number(self, value, digits, b'0')
    }

    #[inline]
    fn hex(&mut self, value: u64, width: usize) -> &mut Self {
        // Spread the nibbles over the bytes of one word, and turn them all into characters at once.
        let ones = u128::MAX / 0xff;
        let mut nibbles = u128::from(value);
        for (shift, mask) in [
            (32, u128::MAX / ((1 << 32) + 1)),
            (16, u128::MAX / 0x1_0001),
            (8, u128::MAX / 0x101),
            (4, ones * 0xf),
        ] {
            nibbles = (nibbles | nibbles << shift) & mask;
        }
        let characters = nibbles + ones * u128::from(b'0') + ((nibbles + ones * 6) >> 4 & ones) * 39;
        let digits = 16 - ((value | 1).leading_zeros() / 4) as usize;
        let mut text = [0; SHORT];
        text[..16].copy_from_slice(&(characters << (8 * (16 - digits))).to_be_bytes());
        put_short(self.right("", width.saturating_sub(digits)), &text, digits);
        self
    }

    #[inline]
    fn name(&mut self, name: &str) -> &mut Self {
        self.put(printable(name).as_bytes())
    }

    fn format(&mut self, arguments: fmt::Arguments<'_>) -> &mut Self {
        // Writing to a vector cannot fail.
        let _ = self.write_fmt(arguments);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_format_writes_them() {
        for value in
            (0..64).flat_map(|shift| [0, 1, 0xfedc_ba98_7654_3210, u64::MAX].map(|value| value >> shift))
        {
            let mut line = Vec::new();
            line.hex(value, 0).hex(value, 16).decimal(value, 10).digits(value, 6);
            assert_eq!(String::from_utf8(line).unwrap(), format!("{value:x}{value:16x}{value:10}{value:06}"));
        }
    }
}
