//! The text after `-e`, and the smaller languages of other flags.

#![no_main]

use libfuzzer_sys::fuzz_target;
use perfscope_analysis::{FieldChoice, Itrace, Times};
use perfscope_events::Catalogue;

thread_local!(static CATALOGUE: Catalogue = Catalogue::new());

fuzz_target!(|text: &str| {
    if let Err(mistake) = CATALOGUE.with(|catalogue| catalogue.parse(text)) {
        assert!(text.get(mistake.span.clone()).is_some(), "the mistake is not in the text");
        mistake.to_string();
    }
    _ = (text.parse::<Itrace>(), text.parse::<Times>(), text.parse::<FieldChoice>());
});
