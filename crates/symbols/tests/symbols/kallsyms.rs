use std::io::Read;

use perfscope_symbols::{Kallsyms, Symbol};
use proptest::prelude::*;

const LIST: &str = "\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _stext
ffffffff81000000 T startup
ffffffff81000040 t $x
ffffffff81000100 W idle
not a symbol
ffffffff81000180 r constant
ffffffff81000200 D last
ffffffffc0002000 t probe\t[nf_nat]
ffffffffc0001000 t first\t[nf_nat]
ffffffffc0001800 t other [ext4]";

#[test]
fn symbols_reach_the_next_one_and_the_last_alias_wins() {
    let list = Kallsyms::read(LIST.as_bytes()).unwrap();
    let name = |address| list.kernel().find(address).map(|symbol| symbol.name);
    assert!(!list.is_zeroed());
    assert_eq!(
        list.kernel().find(0xffff_ffff_8100_0050),
        Some(Symbol { name: "startup", start: 0xffff_ffff_8100_0000, size: 0x100 })
    );
    assert_eq!(name(0xffff_ffff_8100_0190), Some("idle"));
    assert_eq!(
        [name(0), name(0x40_0000), name(0xffff_ffff_8100_2000), name(0xffff_ffff_c000_1000)],
        [None; 4]
    );
    assert_eq!(list.kernel().address_of("_stext"), Some(0xffff_ffff_8100_0000));
}

#[test]
fn each_module_has_its_own_table() {
    let list = Kallsyms::read(LIST.as_bytes()).unwrap();
    let name = |module, address| Some(list.module(module)?.find(address)?.name);
    assert_eq!(name("nf_nat", 0xffff_ffff_c000_1004), Some("first"));
    assert_eq!(name("ext4", 0xffff_ffff_c000_1804), Some("other"));
    assert_eq!(name("ext4", 0xffff_ffff_c000_1004), None);
}

#[test]
fn a_zeroed_list_is_recognised_without_reading_it_all() {
    let text = "0000000000000000 T hidden\n".repeat(100_000);
    let mut rest = text.as_bytes();
    let list = Kallsyms::read(&mut rest).unwrap();
    assert!(list.is_zeroed() && list.kernel().is_empty());
    assert!(rest.len() > text.len() / 2);
    assert!(!Kallsyms::read(&b""[..]).unwrap().is_zeroed());
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn where_reads_end_changes_nothing(cut in 0..LIST.len(), junk in 0..140_000usize) {
        let long_line = "x".repeat(junk) + "\n";
        let (head, tail) = LIST.as_bytes().split_at(cut);
        let pieces = Kallsyms::read(long_line.as_bytes().chain(head).chain(tail)).unwrap();
        let whole = Kallsyms::read(LIST.as_bytes()).unwrap();
        prop_assert!(pieces.kernel().iter().eq(whole.kernel().iter()));
    }
}
