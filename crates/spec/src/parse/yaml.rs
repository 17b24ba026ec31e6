//! Reads YAML.

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Tag};

use super::builder::{Builder, Collection, refusal};
use super::node::Style;
use crate::ValidationError;
use crate::findings::Position;

/// The text of one document, and how many lines come before it.
pub struct Section<'a> {
    text: &'a str,
    lines_before: usize,
}

impl Section<'_> {
    /// The text without the `---` and `...` around it, and the line on which that begins.
    pub fn between_markers(&self) -> (&str, usize) {
        let text = self.text.strip_prefix("---\n").unwrap_or(self.text);
        let first_line = self.lines_before + 1 + usize::from(text.len() < self.text.len());
        (text.trim_end().strip_suffix("\n...").unwrap_or(text), first_line)
    }

    /// The end of a message about a syntax error, if the lines up to it hold what pasting brings along.
    fn debris(&self, lines: usize) -> String {
        let describe = |(index, line): (usize, &str)| {
            let what = match line {
                _ if line.starts_with("```") => "is a Markdown code fence",
                _ if line.contains('\u{A0}') => "has a no-break space, which YAML does not count as a space",
                _ => return None,
            };
            Some(format!("; line {} {what}", self.lines_before + index + 1))
        };
        self.text.lines().take(lines).enumerate().find_map(describe).unwrap_or_default()
    }
}

/// Cuts a stream at its document markers, so that a syntax error in one document does not hide the others' faults.
/// YAML forbids a line that starts with a marker anywhere else, even inside a quoted or block scalar.
pub fn sections(text: &str) -> Vec<Section<'_>> {
    let is_marker = |line: &str, marker| {
        line.strip_prefix(marker).is_some_and(|rest| rest.chars().take(1).all(char::is_whitespace))
    };
    let mut sections = Vec::new();
    let (mut start, mut lines_before, mut offset) = (0, 0, 0);
    let (mut has_content, mut has_ended) = (false, false);
    for (number, line) in text.split_inclusive('\n').enumerate() {
        if has_ended || (has_content && is_marker(line, "---")) {
            sections.push(Section { text: &text[start..offset], lines_before });
            (start, lines_before, has_content) = (offset, number, false);
        }
        // Comments and directives belong to the document that follows them.
        has_content |= !(line.trim().is_empty() || line.trim_start().starts_with('#') || line.starts_with('%'));
        has_ended = is_marker(line, "...");
        offset += line.len();
    }
    sections.push(Section { text: &text[start..], lines_before });
    sections
}

pub fn read(section: &Section<'_>, builder: &mut Builder) -> Result<(), ValidationError> {
    let position = |marker: &Marker| Position { line: section.lines_before + marker.line(), column: marker.col() + 1 };
    let anchor = |id: usize| (id != 0).then_some(id);
    for event in Parser::new_from_str(section.text) {
        let (event, span) = event.map_err(|error| {
            let debris = section.debris(error.marker().line());
            refusal(position(error.marker()), format!("not valid YAML or JSON: {}{debris}", error.info()))
        })?;
        let at = position(&span.start);
        if let Event::Scalar(.., Some(tag)) | Event::SequenceStart(_, Some(tag)) | Event::MappingStart(_, Some(tag)) =
            &event
            && !is_json_type(tag)
        {
            return Err(refusal(at, "YAML tags are not supported; put text that starts with ! in quotes"));
        }
        match event {
            Event::Scalar(text, style, id, tag) => {
                let is_plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix != "str");
                builder.scalar(&text, if is_plain { Style::Plain } else { Style::Quoted }, anchor(id), at)?;
            }
            Event::Alias(id) => builder.alias(id, at)?,
            Event::SequenceStart(id, _) => builder.open(Collection::List, anchor(id), at)?,
            Event::MappingStart(id, _) => builder.open(Collection::Map, anchor(id), at)?,
            Event::SequenceEnd | Event::MappingEnd => builder.close()?,
            _ => {}
        }
    }
    Ok(())
}

fn is_json_type(tag: &Tag) -> bool {
    tag.is_yaml_core_schema() && ["str", "int", "float", "bool", "null", "seq", "map"].contains(&tag.suffix.as_str())
}
