//! Reads JSON. A YAML reader would not do: it refuses surrogate pairs and values that follow each other.

use serde::de::IgnoredAny;

use super::builder::{Builder, Collection, refusal};
use super::node::Style;
use crate::ValidationError;
use crate::findings::Position;

/// Whether `text` is one JSON object or array, or several.
pub fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
        && serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}

/// Splits a text that passed [`is_json`] into tokens, for the positions and numbers' spellings that serde drops.
pub fn read(text: &str, first_line: usize, builder: &mut Builder) -> Result<(), ValidationError> {
    let mut at = Position { line: first_line, column: 1 };
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '{' => builder.open(Collection::Map, None, at)?,
            '[' => builder.open(Collection::List, None, at)?,
            '}' | ']' => builder.close()?,
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let Some(Ok(string)) = strings.next() else {
                    return Err(refusal(at, "a string has a \\u escape that is not a character"));
                };
                length = strings.byte_offset();
                builder.scalar(&string, Style::Quoted, None, at)?;
            }
            _ if is_in_literal(first) => {
                length = rest.find(|c| !is_in_literal(c)).unwrap_or(rest.len());
                builder.scalar(&rest[..length], Style::Literal, None, at)?;
            }
            _ => {}
        }
        at = match first {
            '\n' => Position { line: at.line + 1, column: 1 },
            _ => Position { column: at.column + rest[..length].chars().count(), ..at },
        };
        rest = &rest[length..];
    }
    Ok(())
}

fn is_in_literal(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.')
}
