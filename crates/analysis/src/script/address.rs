//! Every value that may be an address is printed here.

use super::text::Text;
use crate::addresses::Meaning;
use crate::recording::Context;

/// For one of which only its value can tell whether it is the kernel's.
#[inline]
pub(super) fn put_address<'o>(
    context: &Context,
    out: &'o mut Vec<u8>,
    address: u64,
    width: usize,
) -> &'o mut Vec<u8> {
    put_address_as(Meaning::Word, context, out, address, width)
}

#[inline]
pub(super) fn put_address_as<'o>(
    meaning: Meaning,
    context: &Context,
    out: &'o mut Vec<u8>,
    address: u64,
    width: usize,
) -> &'o mut Vec<u8> {
    let Some(stand_in) = context.addresses.conceal(address, meaning) else { return out.hex(address, width) };
    if out.ends_with(b"0x") {
        out.truncate(out.len() - 2);
    }
    out.format(format_args!("{stand_in:>width$}"))
}
