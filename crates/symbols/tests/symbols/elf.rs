use std::collections::BTreeSet;
use std::sync::Arc;

use perfscope_symbols::{Bytes, Elf, ElfSymbols, Error, Symbol};

use crate::compile;

fn names_in(elf: &Arc<Elf>, sections: &[&str]) -> BTreeSet<String> {
    let symbols = ElfSymbols::new(elf.clone(), None);
    let sections = sections.iter().filter_map(|name| elf.section(name));
    let addresses = sections.flat_map(|section| section.address..section.address + section.size);
    addresses.map(|address| symbols.find(address).map_or("?", |symbol| symbol.name).into()).collect()
}

#[test]
fn aliases_are_chosen_as_perf_chooses_them() {
    let source = r#"
        #define ALIAS(name, of, ...) void name(void) __attribute__((alias(#of), ##__VA_ARGS__));
        void strong(void) {}          ALIAS(weak_but_longer, strong, weak)
        static void local_one(void) {} ALIAS(global, local_one)
        void __underscored(void) {}   ALIAS(plain, __underscored)
        void brief(void) {}           ALIAS(the_longest, brief)
        int main(void) {}"#;
    let names = names_in(&compile(tempfile::tempdir().unwrap().path(), source, &[]), &[".text"]);
    for (chosen, passed_over) in [
        ("strong", "weak_but_longer"),
        ("global", "local_one"),
        ("plain", "__underscored"),
        ("the_longest", "brief"),
    ] {
        assert!(names.contains(chosen) && !names.contains(passed_over), "{chosen} in {names:?}");
    }
}

#[test]
fn a_long_section_name_is_cut() {
    let name = "n".repeat(5000);
    let source = format!("__attribute__((section(\"{name}\"))) int main(void) {{}}");
    assert!(compile(tempfile::tempdir().unwrap().path(), &source, &[]).section(&name[..256]).is_some());
}

#[test]
fn every_byte_of_every_kind_of_stub_is_named() {
    let source = "#include <unistd.h>\nint main(void) { return getpid() + getuid(); }";
    let protection =
        if cfg!(target_arch = "aarch64") { "-Wl,-z,force-bti,-z,pac-plt" } else { "-Wl,-z,ibtplt" };
    for flags in [&[][..], &["-no-pie"], &["-Wl,-z,now"], &["-s"], &[protection]] {
        let elf = compile(tempfile::tempdir().unwrap().path(), source, flags);
        let names = names_in(&elf, &[".plt", ".plt.sec", ".plt.got"]);
        assert!(names.contains("getpid@plt") && names.contains("getuid@plt"), "{flags:?}: {names:?}");
        assert!(names.iter().all(|name| name.ends_with("@plt") || name == ".plt"), "{flags:?}: {names:?}");
    }
}

#[test]
fn a_stripped_library_names_its_exports_and_nothing_else() {
    let source = "void shown(void) {} static void hidden(void) {} void *keep = hidden;";
    let elf = compile(tempfile::tempdir().unwrap().path(), source, &["-shared", "-fPIC", "-s"]);
    assert_eq!(names_in(&elf, &[".text"]), ["?".into(), "shown".into()].into());
    assert!(ElfSymbols::new(elf, None).is_stripped());
}

/// A file with 0x40 bytes of code at offset 0x1000 and address 0x41000, and symbols (name, value, size, info).
fn made_up(is_64: bool, big_endian: bool, symbols: &[(&str, u64, u64, u64)]) -> Vec<u8> {
    let word = if is_64 { 8 } else { 4 };
    let pack = |fields: &[(u64, usize)]| -> Vec<u8> {
        let field = |&(value, size): &(u64, usize)| match big_endian {
            true => value.to_be_bytes()[8 - size..].to_vec(),
            false => value.to_le_bytes()[..size].to_vec(),
        };
        fields.iter().flat_map(field).collect()
    };
    let (mut names, mut table) = (b"\0.text\0".to_vec(), vec![0; 8 + 2 * word]);
    for &(name, value, size, info) in symbols {
        let (place, kind) = (pack(&[(value, word), (size, word)]), pack(&[(info, 1), (0, 1), (1, 2)]));
        table.extend(pack(&[(names.len() as u64, 4)]));
        table.extend(if is_64 { [kind, place] } else { [place, kind] }.concat());
        names.extend(name.bytes().chain([0]));
    }
    let section = |name, kind, flags, address, offset, size: usize, link| {
        let words = [flags, address, offset, size as u64].map(|value| (value, word));
        [pack(&[(name, 4), (kind, 4)]), pack(&words), pack(&[(link, 4), (0, 4), (1, word), (0, word)])]
            .concat()
    };
    let extent = pack(&[0x1000, 0x41000, 0x41000, 0x40, 0x40].map(|value| (value, word)));
    let flags = pack(&[(5, 4)]);
    let segment = [
        pack(&[(1, 4)]),
        if is_64 { [flags, extent] } else { [extent, flags] }.concat(),
        pack(&[(0x1000, word)]),
    ]
    .concat();
    let sections = [
        section(0, 0, 0, 0, 0, 0, 0),
        section(1, 1, 6, 0x41000, 0x1000, 0x40, 0),
        section(0, 2, 0, 0, 0x400, table.len(), 3),
        section(0, 3, 0, 0, 0x800, names.len(), 0),
    ];
    let header = [
        [&b"\x7fELF"[..], &[1 + u8::from(is_64), 1 + u8::from(big_endian), 1], &[0; 9]].concat(),
        pack(&[(2, 2), (22, 2), (1, 4), (0, word), (0x100, word), (0x200, word), (0, 4), (0, 2)]),
        pack(&[(segment.len() as u64, 2), (1, 2), (sections[0].len() as u64, 2), (4, 2), (3, 2)]),
    ];
    let mut file = vec![0; 0x1040];
    for (offset, part) in
        [(0, header.concat()), (0x100, segment), (0x200, sections.concat()), (0x400, table), (0x800, names)]
    {
        file[offset..][..part.len()].copy_from_slice(&part);
    }
    file
}

#[test]
fn either_class_and_byte_order_gives_the_same_symbols() {
    let (function, label) = (0x12, 0x10);
    let table = [
        ("outer", 0x41000, 0x18, function),
        ("inner", 0x41004, 4, function),
        ("unsized", 0x41020, 0, function),
        ("$x", 0x41028, 0, label),
        ("label", 0x41030, 0, label),
    ];
    for (is_64, big_endian) in [(false, false), (false, true), (true, false), (true, true)] {
        let elf = Arc::new(Elf::parse(Bytes::new(made_up(is_64, big_endian, &table))).unwrap());
        assert_eq!(
            [elf.address_of(0x1008), elf.offset_of(0x41008), elf.address_of(0x1040)],
            [Some(0x41008), Some(0x1008), None]
        );
        let symbols = ElfSymbols::new(elf, None);
        let names = [0, 4, 8, 0x18, 0x2f, 0x3f, 0x40]
            .map(|at| symbols.find(0x41000 + at).map_or("?", |found| found.name));
        assert_eq!(names, ["outer", "inner", "outer", "?", "unsized", "label", "?"]);
        assert_eq!(symbols.find(0x41021), Some(Symbol { name: "unsized", start: 0x41020, size: 0x10 }));
    }
}

#[test]
fn lost_section_headers_are_reported_and_the_segments_remain() {
    let mut bytes = made_up(true, false, &[]);
    bytes.truncate(0x210);
    let elf = Elf::parse(Bytes::new(bytes)).unwrap();
    assert!(elf.damage().is_some());
    assert_eq!(elf.address_of(0x1000), Some(0x41000));
    assert_eq!(Elf::parse(Bytes::new(*b"#!/bin/sh")).unwrap_err(), Error::NotElf);
}
