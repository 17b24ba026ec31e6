//! Keeps a page small in bytes, whatever its number of rows. Each page has at least one row.

use futures::{Stream, TryStreamExt};
use serde::Serialize;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::Result;

/// A page of documents ends with the one that brings its weight to this.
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

/// Cuts a query for documents in the order of their names, so that the rest is never sent. `$6` is [`PAGE_WEIGHT`].
macro_rules! by_weight {
    ($query:expr) => {
        concat!(
            "SELECT * FROM (
                 SELECT *, sum(weight) OVER by_name - weight AS weight_before,
                        lead(name) OVER by_name IS NOT NULL AS has_next
                 FROM (",
            $query,
            ") page WINDOW by_name AS (ORDER BY name)) weighed WHERE weight_before < $6 ORDER BY name"
        )
    };
}
pub(super) use by_weight;

/// A row of [`by_weight`].
pub(super) struct Weighed<T> {
    item: T,
    has_next: bool,
}

impl<'r, T: sqlx::FromRow<'r, PgRow>> sqlx::FromRow<'r, PgRow> for Weighed<T> {
    fn from_row(row: &'r PgRow) -> sqlx::Result<Self> {
        Ok(Self { item: T::from_row(row)?, has_next: row.try_get("has_next")? })
    }
}

pub(super) fn of_weighed<T>(rows: Vec<Weighed<T>>) -> Rows<T> {
    let is_cut = rows.last().is_some_and(|row| row.has_next);
    Rows { items: rows.into_iter().map(|row| row.item).collect(), is_cut }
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
