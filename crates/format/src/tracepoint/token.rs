//! The tokens of C.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Number(&'a str),
    /// What is between the quotes, still escaped.
    Text(&'a str),
    Character(&'a str),
    Mark(&'a str),
}

const PAIRS: [&str; 9] = ["->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];

/// `None` if a quote is never closed.
pub(super) fn tokens(source: &str) -> Option<Vec<Token<'_>>> {
    let (mut tokens, mut rest) = (Vec::new(), source.trim_start());
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' | '\'' => quoted_length(rest.as_bytes())?,
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => 2,
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        tokens.push(match first {
            '"' => Token::Text(&token[1..length - 1]),
            '\'' => Token::Character(&token[1..length - 1]),
            '0'..='9' => Token::Number(token),
            _ if is_word(first) => Token::Name(token),
            _ => Token::Mark(token),
        });
        rest = after.trim_start();
    }
    Some(tokens)
}

fn quoted_length(source: &[u8]) -> Option<usize> {
    let mut at = 1;
    while *source.get(at)? != source[0] {
        at += if source[at] == b'\\' { 2 } else { 1 };
    }
    Some(at + 1)
}

pub(super) fn unescape(escaped: &[u8]) -> Vec<u8> {
    let (mut text, mut bytes) = (Vec::new(), escaped.iter().copied());
    while let Some(byte) = bytes.next() {
        text.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(b'n') => b'\n',
            Some(b't') => b'\t',
            Some(b'r') => b'\r',
            Some(b'0') => 0,
            other => other.unwrap_or(byte),
        });
    }
    text
}
