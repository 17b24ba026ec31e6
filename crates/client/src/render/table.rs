//! The tables of `meshwright get`.

use chrono::{DateTime, Utc};
use console::{Alignment, measure_text_width, pad_str, style};
use meshwright_spec::Cloud;
use serde_json::Value;

use super::{clean, duration};

/// A heading, and how a cell comes from an item.
pub struct Column(&'static str, Cell);

/// Each `&str` is a JSON pointer into the item.
enum Cell {
    Text(&'static str),
    Keys(&'static str),
    Count(&'static str),
    Age(&'static str),
    Custom(fn(&Value, DateTime<Utc>) -> Option<String>),
}

pub const CLUSTERS: &[Column] = &[
    Column("NAME", Cell::Text("/metadata/name")),
    Column("PHASE", Cell::Text("/status/phase")),
    Column("PLATFORM", Cell::Custom(|item, _| Some(platform(item)?.to_owned()))),
    Column("LOCATION", Cell::Custom(|item, _| location(item))),
    Column("VERSION", Cell::Text("/spec/version")),
    Column("MESH", Cell::Text("/status/mesh")),
    Column("DRIFT", Cell::Count("/status/drift")),
    Column("AGE", Cell::Age("/status/createdAt")),
];

pub const MESHES: &[Column] = &[
    Column("NAME", Cell::Text("/metadata/name")),
    Column("PHASE", Cell::Text("/status/phase")),
    Column("VERSION", Cell::Text("/spec/version")),
    Column("MEMBERS", Cell::Keys("/spec/members")),
    Column("DRIFT", Cell::Count("/status/drift")),
    Column("AGE", Cell::Age("/status/createdAt")),
];

pub const TEAMS: &[Column] = &[
    Column("NAME", Cell::Text("/metadata/name")),
    Column("GUARDRAILS", Cell::Keys("/spec/guardrails")),
    Column("AGE", Cell::Age("/status/createdAt")),
];

pub const TEMPLATES: &[Column] = &[
    Column("NAME", Cell::Text("/metadata/name")),
    Column("PARAMETERS", Cell::Keys("/spec/parameters")),
    Column("AGE", Cell::Age("/status/createdAt")),
    Column("DESCRIPTION", Cell::Text("/spec/description")),
];

pub const HOOKS: &[Column] = &[
    Column("NAME", Cell::Text("/metadata/name")),
    Column("TEAM", Cell::Text("/metadata/team")),
    Column("SOURCE", Cell::Text("/spec/source")),
    Column("REPOSITORY", Cell::Text("/spec/repository")),
    Column("TEMPLATE", Cell::Text("/spec/template")),
    Column("AGE", Cell::Age("/status/createdAt")),
];

pub const ENVIRONMENTS: &[Column] = &[
    Column("NAME", Cell::Text("/name")),
    Column("STATE", Cell::Custom(|item, _| Some(if item["open"] == true { "open" } else { "closed" }.to_owned()))),
    Column("BRANCH", Cell::Text("/branch")),
    Column("LAST EVENT", Cell::Age("/eventAt")),
    Column("REASON", Cell::Text("/reason")),
];

pub const SECRETS: &[Column] = &[
    Column("NAME", Cell::Text("/name")),
    Column("WRITTEN", Cell::Age("/updatedAt")),
    Column("AGE", Cell::Age("/createdAt")),
];

pub const TOKENS: &[Column] = &[
    Column("ID", Cell::Text("/id")),
    Column("NAME", Cell::Text("/name")),
    Column("TEAM", Cell::Text("/team")),
    Column("ROLE", Cell::Text("/role")),
    Column("TRUSTED", Cell::Custom(|token, _| token["trusted"].as_bool()?.then(|| "yes".to_owned()))),
    Column("STATE", Cell::Text("/state")),
    Column("EXPIRES", Cell::Custom(|token, _| Some(time(&token["expiresAt"])?.date_naive().to_string()))),
];

pub const JOBS: &[Column] = &[
    Column("ID", Cell::Text("/id")),
    Column("OBJECT", Cell::Custom(|job, _| Some(super::object(job["kind"].as_str()?, job["name"].as_str()?)))),
    Column("ACTION", Cell::Text("/action")),
    Column("STATE", Cell::Text("/state")),
    Column(
        "STEPS",
        Cell::Custom(|job, _| Some(format!("{}/{}", job["progress"]["succeeded"], job["progress"]["total"]))),
    ),
    Column(
        "TOOK",
        Cell::Custom(|job, now| Some(duration(time(&job["finishedAt"]).unwrap_or(now) - time(&job["createdAt"])?))),
    ),
    Column("AGE", Cell::Age("/createdAt")),
];

pub const RESOURCES: &[Column] = &[
    Column("NAME", Cell::Text("/name")),
    Column("KIND", Cell::Text("/kind")),
    Column("STATE", Cell::Text("/state")),
    Column("CLOUD ID", Cell::Text("/cloudId")),
];

fn platform(cluster: &Value) -> Option<&'static str> {
    Cloud::ALL.map(Cloud::platform_field).into_iter().chain(["external"]).find(|name| cluster["spec"][name].is_object())
}

fn location(cluster: &Value) -> Option<String> {
    let settings = &cluster["spec"][platform(cluster)?];
    ["region", "location"].into_iter().find_map(|field| settings[field].as_str()).map(str::to_owned)
}

fn time(value: &Value) -> Option<DateTime<Utc>> {
    value.as_str()?.parse().ok()
}

impl Cell {
    fn of(&self, item: &Value, now: DateTime<Utc>) -> Option<String> {
        match self {
            Self::Text(at) => item.pointer(at)?.as_str().map(str::to_owned),
            Self::Keys(at) => Some(Vec::from_iter(item.pointer(at)?.as_object()?.keys().cloned()).join(",")),
            Self::Count(at) => Some(item.pointer(at)?.as_array()?.len().to_string()),
            Self::Age(at) => Some(duration(now - time(item.pointer(at)?)?)),
            Self::Custom(cell) => cell(item, now),
        }
    }
}

pub fn render(columns: &[Column], items: &[Value], now: DateTime<Utc>) -> Vec<String> {
    let mut lines = vec![String::new(); items.len() + 1];
    for Column(heading, cell) in columns {
        let cells = items.iter().map(|item| cell.of(item, now).map_or_else(|| "-".to_owned(), clean));
        let cells: Vec<String> = std::iter::once(style(heading).bold().to_string()).chain(cells).collect();
        let width = cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(&cells) {
            *line += &pad_str(cell, width + 2, Alignment::Left, None);
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::render::uncoloured;

    #[test]
    fn columns_line_up_and_what_is_missing_is_a_dash() {
        let status = json!({"phase": "Ready", "mesh": "shop", "drift": [{}], "createdAt": "2026-01-01T00:00:00Z"});
        let spec = json!({"version": "1.30", "eks": {"region": "eu-west-1"}});
        let items = [
            json!({"metadata": {"name": "storefront"}, "spec": spec, "status": status}),
            json!({"metadata": {"name": "a\nb"}, "status": {"phase": "Hibernating"}}),
        ];
        insta::assert_snapshot!(uncoloured(&render(CLUSTERS, &items, "2026-01-01T02:05:00Z".parse().unwrap())), @r"
        NAME        PHASE        PLATFORM  LOCATION   VERSION  MESH  DRIFT  AGE
        storefront  Ready        eks       eu-west-1  1.30     shop  1      2h05m
        a b         Hibernating  -         -          -        -     -      -
        ");
    }
}
