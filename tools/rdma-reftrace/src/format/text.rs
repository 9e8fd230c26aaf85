// SPDX-License-Identifier: GPL-2.0

//! The `\xNN` escapes that keep outside text from forging a field or a line.

use std::borrow::Cow;

/// Writes `text` as a field's value.
pub fn escape(text: &str) -> String {
    if text == "-" {
        return hex(b"-");
    }
    escape_all_but(text, |byte| byte.is_ascii_graphic() && byte != b'=')
}

/// Writes `text` as the value of `msg`: within quotes, where spaces and `=` are harmless.
pub fn quote(text: &str) -> String {
    let inside = escape_all_but(text, |byte| byte.is_ascii_graphic() || byte == b' ');
    format!("\"{inside}\"")
}

/// Backslashes and quotes are always escaped.
fn escape_all_but(text: &str, is_plain: impl Fn(u8) -> bool) -> String {
    let mut value = String::new();
    for byte in text.bytes() {
        if is_plain(byte) && !b"\\\"".contains(&byte) {
            value.push(byte.into());
        } else {
            value += &hex(&[byte]);
        }
    }
    value
}

/// The text that `value` stands for. Bytes that are not UTF-8 stay escaped.
pub fn decode(value: &str) -> Cow<'_, str> {
    if !value.contains('\\') {
        return value.into();
    }
    unescape(value, |_| true).into()
}

/// Like [`decode`], but what could steer a terminal stays escaped.
pub fn shown(value: &str) -> Cow<'_, str> {
    defuse(decode(value))
}

/// Escapes what could steer a terminal in text that is already decoded.
pub fn printable(text: &str) -> Cow<'_, str> {
    defuse(text.into())
}

/// A whole line for a terminal. ASCII stays escaped, so the fields keep their bounds.
pub fn shown_line(line: &str) -> Cow<'_, str> {
    if !line.contains('\\') {
        return defuse(line.into());
    }
    defuse(unescape(line, |byte| !byte.is_ascii()).into())
}

fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .fold(String::new(), |text, byte| text + &format!("\\x{byte:02x}"))
}

fn leading_escape(bytes: &[u8]) -> Option<u8> {
    let [b'\\', b'x', high, low, ..] = *bytes else {
        return None;
    };
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}

fn unescape(value: &str, wanted: impl Fn(u8) -> bool) -> String {
    let mut bytes = Vec::with_capacity(value.len());
    let mut rest = value.as_bytes();
    while let Some(&first) = rest.first() {
        let escaped = leading_escape(rest).filter(|&byte| wanted(byte));
        bytes.push(escaped.unwrap_or(first));
        rest = &rest[if escaped.is_some() { 4 } else { 1 }..];
    }
    let chunks = bytes.utf8_chunks();
    chunks
        .map(|chunk| chunk.valid().to_owned() + &hex(chunk.invalid()))
        .collect()
}

/// Control characters, line separators, and the marks that reorder text.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn defuse(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.chars().any(steers_terminal) {
        return text;
    }
    let safe = |c: char| match steers_terminal(c) {
        true => hex(c.to_string().as_bytes()),
        false => c.to_string(),
    };
    text.chars().map(safe).collect::<String>().into()
}
