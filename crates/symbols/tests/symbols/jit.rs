use perfscope_symbols::{Bytes, JitCode, Symbol};
use proptest::prelude::*;

fn names(code: &JitCode, address: u64) -> Vec<&str> {
    code.history(address).into_iter().map(|position| code.functions()[position].symbol().name).collect()
}

#[test]
fn a_map_takes_both_spellings_and_keeps_what_was_replaced() {
    let map =
        b"1010 20 JS:~old a.js:1\njunk\n0x0000000000002000 0x10 void A.run(int)\r\n1000 20 JS:*new a.js:1";
    let code = JitCode::parse(&[], map);
    assert_eq!(code.functions()[1].symbol(), Symbol { name: "void A.run(int)", start: 0x2000, size: 0x10 });
    assert_eq!(names(&code, 0x1014), ["JS:~old a.js:1", "JS:*new a.js:1"]);
    assert_eq!([0x1004, 0x1024, 0x2010].map(|address| code.history(address)), [vec![2], vec![0], vec![]]);
    assert_eq!([0, 1, 2].map(|position| code.replaces_another(position)), [false, false, true]);
}

#[test]
fn one_address_may_be_used_very_often() {
    let code = JitCode::parse(&[], "1000 20 again\n".repeat(100_000).as_bytes());
    assert_eq!((0..100_000).filter(|&position| code.replaces_another(position)).count(), 99_999);
}

/// A function with two lines, which is loaded at 0x1000 and then moved to 0x5000.
fn dump(big_endian: bool, line_shift: u64) -> Vec<u8> {
    let half = |value: u32| if big_endian { value.to_be_bytes() } else { value.to_le_bytes() }.to_vec();
    let word = |value: u64| if big_endian { value.to_be_bytes() } else { value.to_le_bytes() }.to_vec();
    let record = |kind, body: &[Vec<u8>]| {
        [half(kind), half(body.concat().len() as u32 + 16), word(0), body.concat()].concat()
    };
    let line = |address, line, file: &[u8]| {
        [word(address + line_shift), half(line), half(0), file.to_vec()].concat()
    };
    [
        [
            half(0x4a69_5444),
            half(1),
            half(40),
            half(62),
            half(if line_shift == 0 { 0 } else { 0xdead_beef }),
            vec![0; 20],
        ]
        .concat(),
        record(2, &[word(0x1000), word(2), line(0x1000, 7, b"a.js\0"), line(0x1002, 9, b"\xff\0")]),
        record(
            0,
            &[word(0), word(0x1000), word(0x1000), word(4), word(77), b"fib\0".to_vec(), vec![1, 2, 3, 4]],
        ),
        record(99, &[word(0)]),
        record(1, &[word(0), word(0x5000), word(0x1000), word(0x5000), word(4), word(77)]),
    ]
    .concat()
}

#[test]
fn a_dump_gives_names_lines_and_code_before_and_after_a_move() {
    for (big_endian, line_shift) in [(false, 0), (true, 0), (false, 0x40)] {
        let code = JitCode::parse(&[Bytes::new(dump(big_endian, line_shift))], b"1000 4 from the map");
        for (function, start) in code.functions().iter().zip([0x1000, 0x5000]) {
            assert_eq!((function.range(), function.time()), (start..start + 4, Some(0)));
            assert_eq!(names(&code, start + 3), ["fib"]);
            assert_eq!(function.code(start + 1), Some(&[2, 3, 4][..]));
            let lines = [1, 2].map(|distance| function.frame(start + distance).unwrap());
            assert_eq!(
                lines.map(|frame| format!("{}:{}", frame.file.unwrap(), frame.line)),
                ["a.js:7", "a.js:9"]
            );
        }
        assert_eq!((code.functions().len(), code.damage()), (3, None));
    }
}

#[test]
fn a_spoiled_file_name_costs_only_the_lines() {
    for stray in [*b"\x0f\x91\xc2\x1e", [0; 4]] {
        let mut bytes = dump(false, 0);
        let at = bytes.windows(4).position(|name| name == b"a.js").unwrap();
        bytes[at..at + 4].copy_from_slice(&stray);
        let code = JitCode::parse(&[Bytes::new(bytes)], b"");
        assert_eq!((names(&code, 0x1000), code.functions()[0].frame(0x1002)), (vec!["fib"], None));
    }
}

#[test]
fn a_dump_that_is_still_being_written_gives_its_whole_records() {
    let mut bytes = dump(false, 0);
    bytes.pop();
    let code = JitCode::parse(&[Bytes::new(bytes), Bytes::new(*b"no dump at all")], b"");
    assert_eq!([names(&code, 0x1000), names(&code, 0x5000)], [vec!["fib"], vec![]]);
    assert_eq!(code.damage().unwrap().to_string(), "not a jitdump file");
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn a_damaged_dump_names_only_what_it_covers(at: prop::sample::Index, value: u8) {
        let mut bytes = dump(false, 0);
        *at.get_mut(&mut bytes) = value;
        let code = JitCode::parse(&[Bytes::new(bytes)], b"");
        for function in code.history(0x1002).into_iter().map(|position| &code.functions()[position]) {
            let _ = (function.frame(0x1002), function.code(0x1002));
            prop_assert!(function.range().contains(&0x1002));
        }
    }
}
