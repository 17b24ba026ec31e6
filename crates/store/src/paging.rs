//! Keeps a page small in bytes, whatever its number of rows. Each page has at least one row.

use futures::{Stream, TryStreamExt};
use serde::Serialize;

use crate::Result;

/// A page of documents ends with the one that brings its weight to this. Its query cuts it, so the rest is never sent.
pub(super) const PAGE_WEIGHT: i64 = 8 << 20;
/// Any other page ends with the row that brings its JSON to this.
const PAGE_BYTES: usize = 1 << 20;

/// The start of a list.
pub struct Rows<T> {
    pub items: Vec<T>,
    /// Whether it ends early because of its size.
    pub is_cut: bool,
}

impl<T> From<Vec<T>> for Rows<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, is_cut: false }
    }
}

/// For a page that was cut at [`PAGE_WEIGHT`]. Each row says whether another followed it before the cut.
pub(super) fn of_weighed<T>(rows: Vec<(T, bool)>) -> Rows<T> {
    let is_cut = rows.last().is_some_and(|(_, has_next)| *has_next);
    Rows { items: rows.into_iter().map(|(item, _)| item).collect(), is_cut }
}

/// Reads `rows` until the page is full.
pub(super) async fn by_bytes<T: Serialize>(mut rows: impl Stream<Item = sqlx::Result<T>> + Unpin) -> Result<Rows<T>> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    while let Some(item) = rows.try_next().await? {
        if bytes >= PAGE_BYTES {
            return Ok(Rows { items, is_cut: true });
        }
        bytes += serde_json::to_vec(&item)?.len();
        items.push(item);
    }
    Ok(items.into())
}
