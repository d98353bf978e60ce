//! Words that agree with a number, for the messages of every crate.

/// `1 stack` or `2 stacks`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", agreeing(number, "", "s"))
}

/// The singular or the plural, as `number` needs.
pub fn agreeing<'a>(number: u64, singular: &'a str, plural: &'a str) -> &'a str {
    if number == 1 { singular } else { plural }
}

/// `was` or `were`.
pub fn were(number: u64) -> &'static str {
    agreeing(number, "was", "were")
}
