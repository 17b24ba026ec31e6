//! Lists, and how they are cut into pages and filtered.

use std::collections::BTreeMap;
use std::str::FromStr;

use meshwright_core::caller::Caller;
use meshwright_store::listing::Selection;
use meshwright_store::paging::Rows;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::problem::{Code, Problem, Result};

const DEFAULT_LIMIT: u16 = 100;
const MAX_LIMIT: u16 = 1000;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub items: Vec<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    /// The first `limit` of `rows`. Any beyond them show that another page follows.
    pub(super) fn cut(rows: impl Into<Rows<T>>, limit: Limit, cursor_of: impl Fn(&T) -> String) -> Self {
        let Rows { mut items, is_cut } = rows.into();
        let goes_on = is_cut || items.len() > usize::from(limit.0);
        items.truncate(limit.0.into());
        Self { next_cursor: items.last().filter(|_| goes_on).map(cursor_of), items }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u16")]
pub struct Limit(u16);

impl Limit {
    /// One row more than the page holds, to learn whether another follows.
    pub fn rows(self) -> u16 {
        self.0 + 1
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self(DEFAULT_LIMIT)
    }
}

impl TryFrom<u16> for Limit {
    type Error = String;

    fn try_from(limit: u16) -> Result<Self, String> {
        if (1..=MAX_LIMIT).contains(&limit) { Ok(Self(limit)) } else { Err(format!("must be from 1 to {MAX_LIMIT}")) }
    }
}

#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Labels(BTreeMap<String, String>);

impl TryFrom<String> for Labels {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut labels = BTreeMap::new();
        for pair in text.split(',') {
            let (key, value) = pair.split_once('=').ok_or("must be KEY=VALUE, or several with commas between")?;
            if labels.insert(key.to_owned(), value.to_owned()).is_some() {
                return Err(format!("names {key} twice"));
            }
        }
        Ok(Self(labels))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ByLabel {
    /// Only objects with this label. Repeat it, or use commas, to ask for several at once.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    pub label: Labels,
}

pub fn selection(caller: &Caller, labels: Labels, limit: Limit) -> Selection<'_> {
    Selection { team: caller.confined_to(), labels: labels.0, limit: limit.rows() }
}

/// The paging of a list that the database cuts.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Window {
    /// How many items a page holds at most. A page of large items has fewer.
    #[serde(default)]
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Limit,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

impl Window {
    /// The key of the last item that the caller has seen.
    pub fn after<K: FromStr>(&self) -> Result<Option<K>> {
        let foreign =
            |_| Problem::new(Code::BadRequest, "the cursor does not belong to this list; list again without a cursor");
        self.cursor.as_deref().map(str::parse::<K>).transpose().map_err(foreign)
    }

    /// For a list by name. Every name comes after the empty one.
    pub fn after_name(&self) -> &str {
        self.cursor.as_deref().unwrap_or_default()
    }
}

/// The paging of the parts of one job or object.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many items a page holds at most.
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000, default = 1000)]
    limit: Option<Limit>,
    /// The `nextCursor` of the page before.
    pub cursor: Option<String>,
}

pub fn lost_cursor() -> Problem {
    Problem::new(Code::BadRequest, "the cursor is invalid or out of date; list again without a cursor")
}

impl Paging {
    pub fn limit(&self) -> Limit {
        self.limit.unwrap_or(Limit(MAX_LIMIT))
    }

    pub fn page<T>(self, mut all: Vec<T>, cursor_of: impl Fn(&T) -> String) -> Result<Page<T>> {
        if let Some(cursor) = &self.cursor {
            let last_seen = all.iter().position(|item| cursor_of(item) == *cursor);
            all.drain(..=last_seen.ok_or_else(lost_cursor)?);
        }
        Ok(Page::cut(all, self.limit(), cursor_of))
    }
}
