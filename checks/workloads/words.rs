//! Counts and ranks the words of a made-up text: a small program with a realistic call tree.

use std::collections::HashMap;

#[inline(never)]
fn invent_text(words: usize, mut seed: u64) -> String {
    let mut text = String::new();
    for _ in 0..words {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        text += &format!("w{:x} ", (seed >> 33) % 50_000);
    }
    text
}

#[inline(never)]
fn count_words(text: &str) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for word in text.split_whitespace() {
        *counts.entry(word.to_uppercase()).or_default() += 1;
    }
    counts
}

#[inline(never)]
fn rank(counts: HashMap<String, usize>) -> Vec<(String, usize)> {
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    ranked
}

fn main() {
    let rounds = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(10);
    for round in 0..rounds {
        let ranked = rank(count_words(&invent_text(200_000, round)));
        println!("{}", ranked[0].0);
    }
}
