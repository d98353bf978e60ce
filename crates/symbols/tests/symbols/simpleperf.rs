use perfscope_symbols::{SimpleperfSymbols, Symbol};

fn entry(parts: &[&[u8]]) -> Vec<u8> {
    [&(parts.concat().len() as u32).to_le_bytes()[..], &parts.concat()].concat()
}

/// A library whose code starts at address 0x50, with `run` at 0x60.
fn plain(offset: &[u8]) -> Vec<u8> {
    let symbol = [&0x60u64.to_le_bytes()[..], &8u32.to_le_bytes(), b"run\0"].concat();
    entry(&[b"/a.so\0", &2u32.to_le_bytes(), &0x50u64.to_le_bytes(), &1u32.to_le_bytes(), &symbol, offset])
}

#[test]
fn both_sections_give_symbols_by_file_offset() {
    let protobuf = entry(&[
        b"\x0a\x05/a.so\x10\x02\x18\x50",
        b"\x22\x09\x08\x60\x10\x08\x1a\x03run",
        b"\x32\x02\x08\x10",
    ]);
    for symbols in [
        SimpleperfSymbols::parse(&plain(&0x10u64.to_le_bytes()), &[]),
        SimpleperfSymbols::parse(&[], &protobuf),
    ] {
        assert_eq!(
            symbols.of("/a.so").unwrap().find(0x24),
            Some(Symbol { name: "run", start: 0x20, size: 8 })
        );
        assert_eq!(symbols.damage(), None);
    }
    assert!(
        (1..protobuf.len())
            .all(|length| SimpleperfSymbols::parse(&[], &protobuf[..length]).damage().is_some())
    );
}

#[test]
fn a_file_whose_offset_is_not_stated_is_not_guessed_at() {
    assert!(SimpleperfSymbols::parse(&plain(&[]), &[]).of("/a.so").is_none());
}
