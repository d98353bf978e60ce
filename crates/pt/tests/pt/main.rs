//! The crate as its users see it.

mod errata;
mod errors;
mod flow;
mod packets;
mod program;
mod random;
mod time;

use std::collections::BTreeMap;

use perfscope_pt::{Config, Decoder, Encoder, Image, Item, Piece, Profiler, RawImage};
use proptest::test_runner::RngSeed;

const BASE: u64 = 0x1000;

fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// The instructions, in hexadecimal and apart by spaces, at [`BASE`].
fn image(code: &str) -> RawImage {
    let digits: Vec<u8> = code.chars().filter_map(|digit| Some(digit.to_digit(16)? as u8)).collect();
    let mut image = RawImage::default();
    image.add(BASE, digits.chunks(2).map(|pair| pair[0] << 4 | pair[1]).collect());
    image
}

/// An encoder whose trace starts at [`BASE`].
fn start() -> Encoder {
    let mut encoder = Encoder::new();
    encoder.sync(Some(BASE), None);
    encoder
}

fn items(config: Config, image: impl Image, trace: &[u8]) -> Vec<Item> {
    let mut items = Vec::new();
    Decoder::new(config, image).decode(Piece::whole(trace.to_vec()), |item| items.push(item));
    items
}

fn addresses(items: &[Item]) -> Vec<u64> {
    let blocks =
        items.iter().filter_map(|item| if let Item::Block(block) = item { Some(block) } else { None });
    blocks.flat_map(|block| block.instructions.addresses()).collect()
}

/// Every trace of every test is also counted by the profiler, which must agree with the decoder.
fn assert_profile_agrees(config: Config, image: &RawImage, pieces: Vec<Piece>, decoded: &[Item]) {
    let (mut profiler, mut errors) = (Profiler::new(config, image), Vec::new());
    let is_error = |item: &Item| matches!(item, Item::Error(_));
    for piece in pieces {
        profiler.add(piece, |item| errors.extend(Some(item).filter(is_error)));
    }
    let (mut counted, mut expected) = (BTreeMap::new(), BTreeMap::new());
    for count in profiler.take_counts() {
        count
            .instructions
            .addresses()
            .for_each(|address| *counted.entry(address).or_insert(0) += count.times);
    }
    addresses(decoded).into_iter().for_each(|address| *expected.entry(address).or_insert(0) += 1);
    assert_eq!(counted, expected);
    assert_eq!(errors, decoded.iter().copied().filter(is_error).collect::<Vec<_>>());
}

/// The path as words: offsets from [`BASE`] in decimal, `>N` where it begins, and events in brackets.
fn path_with(config: Config, image: &RawImage, trace: &[u8]) -> String {
    let items = items(config, image, trace);
    assert_profile_agrees(config, image, vec![Piece::whole(trace.to_vec())], &items);
    let near = |address: u64| address.wrapping_sub(BASE).to_string();
    let at = |address: Option<u64>| address.map_or(String::new(), |address| format!("@{}", near(address)));
    let mut words = Vec::new();
    for item in items {
        match item {
            Item::Block(block) => {
                words.extend(block.instructions.addresses().map(near));
                words.extend(block.disables.then(|| "[off]".to_owned()));
            }
            Item::Begin(ip) => words.push(format!(">{}", near(ip))),
            Item::Interrupt { from, .. } => words.push(format!("[interrupt@{}]", near(from))),
            Item::Note { packet, ip } => words.push(format!("[{packet}{}]", at(ip))),
            Item::Error(error) => words.push(format!("[{:?}{}]", error.fault, at(error.ip))),
            Item::Unfinished(ip) => words.push(format!("[unfinished@{}]", near(ip))),
            _ => {}
        }
    }
    words.join(" ")
}

fn path(code: &str, encoder: &mut Encoder) -> String {
    path_with(Config::default(), &image(code), &encoder.take())
}
