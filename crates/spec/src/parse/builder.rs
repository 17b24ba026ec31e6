//! Builds trees from a reader's events, within the limits. It does not recurse, so depth cannot exhaust the stack.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::node::{Content, Entry, Node, Style};
use crate::findings::Position;
use crate::{ValidationError, limits};

/// What a value amounts to once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collection {
    List,
    Map,
}

/// A list or map whose end is still to come. A map's children are its keys and values in turn.
struct Open {
    collection: Collection,
    anchor: Option<usize>,
    position: Position,
    children: Vec<Node>,
    extent: Extent,
}

#[derive(Default)]
pub struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, (Content, Extent)>,
    nodes: usize,
    bytes: usize,
    roots: Vec<Node>,
}

pub fn refusal(position: Position, message: impl Into<String>) -> ValidationError {
    ValidationError::new("", message).at(Some(position))
}

impl Builder {
    pub fn scalar(
        &mut self,
        text: &str,
        style: Style,
        anchor: Option<usize>,
        at: Position,
    ) -> Result<(), ValidationError> {
        let extent = Extent { nodes: 1, bytes: text.len(), depth: 0 };
        self.admit(extent, at)?;
        self.attach(Content::Scalar(text.into(), style), extent, anchor, at);
        Ok(())
    }

    pub fn alias(&mut self, anchor: usize, at: Position) -> Result<(), ValidationError> {
        let (content, extent) =
            self.anchors.get(&anchor).cloned().ok_or_else(|| refusal(at, "an alias is used inside its own anchor"))?;
        self.admit(extent, at)?;
        self.attach(content, extent, None, at);
        Ok(())
    }

    pub fn open(
        &mut self,
        collection: Collection,
        anchor: Option<usize>,
        position: Position,
    ) -> Result<(), ValidationError> {
        let extent = Extent { nodes: 1, bytes: 0, depth: 1 };
        self.admit(extent, position)?;
        self.open.push(Open { collection, anchor, position, children: Vec::new(), extent });
        Ok(())
    }

    pub fn close(&mut self) -> Result<(), ValidationError> {
        if let Some(Open { collection, anchor, position, children, extent }) = self.open.pop() {
            let content = match collection {
                Collection::List => Content::List(children.into()),
                Collection::Map => Content::Map(entries(&children, position)?.into()),
            };
            self.attach(content, extent, anchor, position);
        }
        Ok(())
    }

    /// Gives the finished trees and forgets any unfinished one. The limits go on counting across documents.
    pub fn finish(&mut self) -> Vec<Node> {
        self.open.clear();
        self.anchors.clear();
        std::mem::take(&mut self.roots)
    }

    pub fn is_exhausted(&self) -> bool {
        self.nodes > limits::NODES || self.bytes > limits::TEXT_BYTES
    }

    fn admit(&mut self, extent: Extent, at: Position) -> Result<(), ValidationError> {
        self.nodes += extent.nodes;
        self.bytes += extent.bytes;
        if self.is_exhausted() {
            let (nodes, mebibytes) = (limits::NODES, limits::TEXT_BYTES >> 20);
            let limit = format!("{nodes} keys and values or {mebibytes} MiB of text");
            return Err(refusal(at, format!("the input is too large: with aliases expanded, it exceeds {limit}")));
        }
        if self.open.len() + extent.depth > limits::NESTING {
            return Err(refusal(at, format!("maps and lists are nested more than {} deep", limits::NESTING)));
        }
        Ok(())
    }

    fn attach(&mut self, content: Content, extent: Extent, anchor: Option<usize>, position: Position) {
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (content.clone(), extent));
        }
        let node = Node { position: Some(position), content };
        let Some(parent) = self.open.last_mut() else {
            return self.roots.push(node);
        };
        parent.children.push(node);
        parent.extent.nodes += extent.nodes;
        parent.extent.bytes += extent.bytes;
        parent.extent.depth = parent.extent.depth.max(extent.depth + 1);
    }
}

/// Pairs keys with values and resolves merge keys: a map's own keys win, then the maps that are merged first.
fn entries(children: &[Node], map_position: Position) -> Result<Vec<Entry>, ValidationError> {
    let mut own = Vec::new();
    let mut merged: Vec<&Entry> = Vec::new();
    for [key, value] in children.as_chunks().0 {
        let at = key.position.unwrap_or(map_position);
        match &key.content {
            Content::Scalar(name, Style::Plain) if &**name == "<<" => {
                let sources = if let Content::List(maps) = &value.content { maps } else { std::slice::from_ref(value) };
                for source in sources {
                    merged.extend(source.entries().ok_or_else(|| refusal(at, "<< takes a map or a list of maps"))?);
                }
            }
            Content::Scalar(name, _) if name.len() > limits::KEY_BYTES => {
                return Err(refusal(at, format!("a key is longer than {} bytes", limits::KEY_BYTES)));
            }
            Content::Scalar(name, _) => own.push((name.clone(), Node { position: Some(at), ..value.clone() })),
            _ => {
                return Err(refusal(at, "a key must be text; is this a {{ placeholder }} that was not filled in?"));
            }
        }
    }
    if !merged.is_empty() {
        let mut taken: HashSet<Rc<str>> = own.iter().map(|(name, _)| name.clone()).collect();
        own.extend(merged.into_iter().filter(|(name, _)| taken.insert(name.clone())).cloned());
    }
    Ok(own)
}
