//! Turns bytes into text, whichever editor or shell wrote them.

use crate::spec::Fault;

/// Reads UTF-8 or UTF-16, drops byte order marks and ends every line with `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    let text = text.ok_or_else(|| Fault::new("", "the input is not UTF-8 or UTF-16 text; save it as UTF-8"))?;
    // Files that were joined with `cat` have a mark at the start of each.
    let text =
        text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{FEFF}", "\n");
    // A YAML reader takes NUL for the end, and would drop the rest without a word.
    match text.split_once('\0') {
        Some((before, _)) => Err(Fault {
            line: Some(before.matches('\n').count() + 1),
            ..Fault::new("", "the input must not contain a NUL character")
        }),
        None => Ok(text),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else {
        return None;
    };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}
