//! Random programs through the encoder and back, whole and in pieces, sound and damaged.

use perfscope_pt::{Config, Decoder, Fault, Item, Piece, Pieces, RawImage, Resume};
use proptest::prelude::*;

use crate::program::{ADDRESS, run};
use crate::{addresses, assert_profile_agrees, items, seeded};

fn image_of(code: Vec<u8>) -> RawImage {
    let mut image = RawImage::default();
    image.add(ADDRESS, code);
    image
}

/// Decodes whole and in pieces, checks that both and the profile agree, and returns the items.
fn decode_every_way(config: Config, image: &RawImage, trace: &[u8], piece_size: usize) -> Vec<Item> {
    let telling = |item: &Item| !matches!(item, Item::Time(_) | Item::Owner(_));
    let whole: Vec<Item> = items(config, image, trace).into_iter().filter(telling).collect();
    let pieces: Vec<Piece> = Pieces::new(trace, piece_size).map(Result::unwrap).collect();
    let (mut decoder, mut joined) = (Decoder::new(config, image), Vec::new());
    for piece in pieces.clone() {
        decoder.decode(piece, |item| joined.extend(Some(item).filter(telling)));
    }
    assert_eq!(joined, whole);
    assert_profile_agrees(config, image, pieces, &whole);
    whole
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn a_run_decodes_to_its_path(seed: u64, piece_size in 1..400usize) {
        let run = run(seed, 2000, true);
        let items = decode_every_way(Config::default(), &image_of(run.code), &run.trace, piece_size);
        prop_assert!(!items.iter().any(|item| matches!(item, Item::Error(_))));
        prop_assert_eq!(addresses(&items), run.path);
    }

    #[test]
    fn a_cut_trace_gives_part_of_the_path(seed: u64, cut: prop::sample::Index) {
        let run = run(seed, 1000, true);
        let (image, (head, tail)) = (image_of(run.code), run.trace.split_at(cut.index(run.trace.len())));
        prop_assert!(run.path.starts_with(&addresses(&decode_every_way(Config::default(), &image, head, 100))));
        prop_assert!(run.path.ends_with(&addresses(&decode_every_way(Config::default(), &image, tail, 100))));
    }

    #[test]
    fn damage_gives_the_same_result_every_way(
        seed: u64,
        early: bool,
        damage in prop::collection::vec(any::<(bool, prop::sample::Index, u8)>(), 1..12),
    ) {
        let mut run = run(seed, 1000, true);
        for (in_code, place, byte) in damage {
            *place.get_mut(if in_code { &mut run.code } else { &mut run.trace }) = byte;
        }
        let mut config = Config::default();
        config.resume = if early { Resume::NextAddress } else { Resume::NextPsb };
        decode_every_way(config, &image_of(run.code), &run.trace, 50);
    }
}

#[test]
fn a_gap_is_the_first_thing_that_its_piece_tells() {
    let run = run(1, 100, true);
    let piece = Pieces::new(&run.trace[..], 1 << 20).starting_at(77, true).next().unwrap().unwrap();
    let mut errors = Vec::new();
    Decoder::new(Config::default(), &image_of(run.code)).decode(piece, |item| {
        if let Item::Error(error) = item {
            errors.push((error.offset, error.fault));
        }
    });
    assert_eq!(errors, [(77, Fault::Gap)]);
}
