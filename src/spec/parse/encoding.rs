//! Turns bytes into text, whichever editor or shell wrote them.

use crate::spec::Fault;

/// Reads UTF-8 or UTF-16, drops byte order marks and ends every line with `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let unreadable = || Fault::new("", "the input is not UTF-8 or UTF-16 text; save it as UTF-8");
    let text = decode_unicode(bytes).ok_or_else(unreadable)?;
    // Files that were joined with `cat` have a mark at the start of each.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{FEFF}", "\n");
    // A YAML reader takes NUL for the end, and would drop the rest without a word.
    match text.split_once('\0') {
        Some((before, _)) => Err(Fault {
            line: Some(before.matches('\n').count() + 1),
            ..Fault::new("", "the input must not contain a NUL character")
        }),
        None => Ok(text),
    }
}

/// Reads UTF-8 or UTF-16, and drops nothing but a leading byte order mark.
pub fn decode_unicode(bytes: &[u8]) -> Option<String> {
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    Some(text?.trim_start_matches('\u{FEFF}').to_owned())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else {
        return None;
    };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}
