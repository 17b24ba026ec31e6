//! An input as a tree that still knows how and where each value was written.

use std::rc::Rc;

use serde_json::Value;

use crate::findings::Position;

/// Cheap to clone: aliases share their anchor's content.
#[derive(Clone, Debug)]
pub struct Node {
    /// Where the value starts or, in a map, where its key does. `None` for what did not come from the input.
    pub position: Option<Position>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Rc<str>, Style),
    List(Rc<[Node]>),
    /// In the order written, with any repeated keys.
    Map(Rc<[Entry]>),
}

pub type Entry = (Rc<str>, Node);

/// What a scalar's way of writing says about its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Certainly text.
    Quoted,
    /// Certainly not text: a number, boolean or null in JSON.
    Literal,
    /// Unquoted YAML, which may be either.
    Plain,
    /// A template's parameter, whose value is yet to come.
    Placeholder,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar(text, Style::Plain | Style::Literal)
            if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(text, _) if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn entries(&self) -> Option<&[Entry]> {
        match &self.content {
            Content::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries()?.iter().find(|(name, _)| **name == *key).map(|(_, node)| node)
    }

    /// This tree with `text` under `keys`, unless something else is there or in the way.
    pub fn with_default(&self, keys: &[&str], text: &str) -> Self {
        let content = match keys {
            [] if self.is_null() => Content::Scalar(text.into(), Style::Quoted),
            [key, rest @ ..] if self.is_null() || self.entries().is_some() => {
                let mut entries = self.entries().unwrap_or_default().to_vec();
                match entries.iter_mut().find(|(name, _)| **name == **key) {
                    Some((_, node)) => *node = node.with_default(rest, text),
                    None => entries.push(((*key).into(), Self::from(&Value::Null).with_default(rest, text))),
                }
                Content::Map(entries.into())
            }
            _ => self.content.clone(),
        };
        Self { position: self.position, content }
    }

    /// A tree in which each text has the style that `style_of` gives it.
    pub fn styled(value: &Value, style_of: fn(&str) -> Style) -> Self {
        let content = match value {
            Value::String(text) => Content::Scalar(text.as_str().into(), style_of(text)),
            Value::Array(items) => Content::List(items.iter().map(|item| Self::styled(item, style_of)).collect()),
            Value::Object(map) => {
                Content::Map(map.iter().map(|(key, it)| (key.as_str().into(), Self::styled(it, style_of))).collect())
            }
            literal => Content::Scalar(literal.to_string().into(), Style::Literal),
        };
        Self { position: None, content }
    }
}

impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        Self::styled(value, |_| Style::Quoted)
    }
}
