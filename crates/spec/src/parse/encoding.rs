//! Turns bytes into text, whichever editor or shell wrote them.

use crate::ValidationError;

/// Reads text as `decode_unicode` does, drops all byte order marks and ends every line with `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, ValidationError> {
    // Files that were joined with `cat` have a mark at the start of each.
    Ok(decode_unicode(bytes)?.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{FEFF}", "\n"))
}

/// Reads UTF-8, or the UTF-16 that a byte order mark announces, and drops nothing but that mark.
pub fn decode_unicode(bytes: &[u8]) -> Result<String, ValidationError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(ValidationError::new(
            "",
            "the input is not UTF-8, nor UTF-16 with a byte order mark; save it as UTF-8",
        ));
    }
    // A YAML reader takes NUL for the end, and would drop the rest without a word.
    match text.split_once('\0') {
        Some((before, _)) => Err(ValidationError {
            line: Some(before.matches('\n').count() + 1),
            ..ValidationError::new(
                "",
                "the input has a NUL character; remove it, or save the file as UTF-8 if it is UTF-16",
            )
        }),
        None => Ok(text.trim_start_matches('\u{FEFF}').to_owned()),
    }
}
