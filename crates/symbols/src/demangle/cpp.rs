//! C++ names, spelled as GNU's demangler spells them, since that is what perf prints.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// Substitutions let a short name expand without bound.
const LONGEST_NAME: usize = 1 << 18;

const LITERALS: [(&str, &str); 5] = [
    ("(unsigned int)", "u"),
    ("(long)", "l"),
    ("(unsigned long)", "ul"),
    ("(long long)", "ll"),
    ("(unsigned long long)", "ull"),
];

const STREAMS: [(&str, &str); 3] = [
    ("std::basic_istream<char, std::char_traits<char> >", "std::istream"),
    ("std::basic_ostream<char, std::char_traits<char> >", "std::ostream"),
    ("std::basic_iostream<char, std::char_traits<char> >", "std::iostream"),
];

pub(super) fn demangle(name: &str) -> Option<String> {
    // A compiler's clones, such as `.cold` and `.isra.0`, go by the function's name.
    let name = name.split('.').next()?;
    // The signature is not shown, so if it is beyond the parser, the name before it will do.
    let mut without_signature = name.match_indices('E').map(|(at, _)| &name[..=at]).take(256);
    let text = expand(name).or_else(|| without_signature.find_map(expand))?;
    Some(respell(text))
}

fn expand(name: &str) -> Option<String> {
    let symbol = Symbol::new(name).ok()?;
    let options = DemangleOptions::new();
    // Thunks and other special names keep the signature of the function that they stand for.
    let is_special = name.starts_with("_ZT") || name.starts_with("_ZG");
    let options = if is_special { options } else { options.no_params().no_return_type() };
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &options).ok()?;
    // A method's qualifiers are part of its signature.
    for qualifier in [" &&", " &", " volatile", " const"].into_iter().filter(|_| !is_special) {
        text.0.truncate(text.0.strip_suffix(qualifier).unwrap_or(&text.0).len());
    }
    Some(text.0)
}

fn respell(mut text: String) -> String {
    if !text.contains('<') {
        return text;
    }
    for (cast, suffix) in LITERALS {
        rewrite(&mut text, cast, |rest| {
            let length = rest.find(|next: char| !next.is_ascii_digit() && next != '-').unwrap_or(rest.len());
            rest[..length]
                .ends_with(|last| last != '-')
                .then(|| (format!("{}{suffix}", &rest[..length]), length))
        });
    }
    for (long, short) in STREAMS {
        rewrite(&mut text, long, |rest| {
            let is_constructor = rest.starts_with("::basic_") || rest.starts_with("::~");
            (!is_constructor).then(|| (short.into(), usize::from(rest.starts_with(" >"))))
        });
    }
    rewrite(&mut text, ">(", |rest| is_function_type(rest).then(|| ("> (".into(), 0)));
    // An empty parameter pack leaves its comma behind.
    rewrite(&mut text, ", ", |rest| rest.starts_with(['>', ',', ')']).then(|| (String::new(), 0)));
    text
}

/// Whether the parameter list that `rest` is inside of ends a template argument.
fn is_function_type(rest: &str) -> bool {
    let mut depth = 1;
    let close = rest.find(|next| {
        depth += i32::from(next == '(') - i32::from(next == ')');
        depth == 0
    });
    close.is_some_and(|close| rest[close + 1..].starts_with([',', '>']))
}

/// Replaces each `pattern` for which `replacement`, given the text after it, returns new text and the
/// number of further bytes to drop.
fn rewrite(text: &mut String, pattern: &str, replacement: impl Fn(&str) -> Option<(String, usize)>) {
    if !text.contains(pattern) {
        return;
    }
    let (mut rewritten, mut rest) = (String::with_capacity(text.len()), text.as_str());
    while let Some((before, after)) = rest.split_once(pattern) {
        rewritten += before;
        let new = replacement(after);
        rewritten += new.as_ref().map_or(pattern, |(new, _)| new);
        rest = &after[new.map_or(0, |(_, dropped)| dropped)..];
    }
    *text = rewritten + rest;
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text;
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}
