//! The `Template` document, and the documents that it yields.

mod parameter;
mod pattern;
pub(super) mod placeholder;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use self::parameter::{Parameter, without_nulls};
pub use self::pattern::PatternBudget;
use self::placeholder::{INSTANCE, INSTANCE_NAME, PARAMETERS};
use crate::check::Check;
use crate::syntax::Syntax;
use crate::{Invalid, Kind, ValidationError, Values, Volume, limits, parse, syntax};

static PARAMETER_NAME: Syntax =
    Syntax::new(r"[A-Za-z][\w-]*", 63, "1 to 63 letters, digits, - and _ with a letter first");

/// Bounds what a few values can grow into.
const MOST_USES: usize = 200;

/// Clusters and meshes with parameters, for callers who need not know the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TemplateSpec {
    /// What it is for, as a portal shows it. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The teams that can see and use it, beside its own. Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 1000)]
    pub teams: Option<Vec<String>>,
    /// What the caller chooses, by name: 50 at most. Default: nothing.
    #[serde(default)]
    pub parameters: BTreeMap<String, Parameter>,
    /// Cluster and Mesh documents. Any value can be `${params.NAME}`. `${instance.name}` can be part of any text or
    /// key, and each `metadata.name` must be that, alone or followed by a hyphen and more.
    #[schema(value_type = Vec<Object>, min_items = 1, max_items = 20)]
    pub documents: Vec<Value>,
}

impl TemplateSpec {
    /// The JSON Schema of an instance's `values`.
    pub fn values_schema(&self, title: &str) -> Value {
        let properties: Values = self.parameters.iter().map(|(name, it)| (name.clone(), it.schema())).collect();
        let required = self.parameters.iter().filter(|(_, parameter)| parameter.default.is_null());
        without_nulls(json!({
            "title": title,
            "description": self.description,
            "type": "object",
            "properties": properties,
            "required": required.map(|(name, _)| name).collect::<Vec<_>>(),
            "additionalProperties": false,
        }))
    }

    /// What is wrong with `values`, under the path `values`. Those that are `unknown` need only have a text's place.
    pub fn objections(
        &self,
        values: &Values,
        budget: &PatternBudget,
        unknown: impl Fn(&Value) -> bool,
    ) -> Vec<ValidationError> {
        let names = Vec::from_iter(self.parameters.keys().map(String::as_str)).join(", ");
        let strays = values.keys().filter(|name| !self.parameters.contains_key(*name));
        let strays = strays.map(|name| (name, format!("is not a parameter of the template (allowed: {names})")));
        let misfits = self.parameters.iter().filter_map(|(name, parameter)| {
            let problem = match values.get(name) {
                None => parameter.default.is_null().then(|| "is required".to_owned()),
                Some(value) if unknown(value) => (parameter.value_type != parameter::ParameterType::String)
                    .then(|| "is text, which the parameter does not take".to_owned()),
                Some(value) => parameter.objection(value, budget),
            };
            Some((name, problem?))
        });
        let fault = |(name, problem): (&String, String)| {
            ValidationError::new(format!("values.{}", name.escape_debug()), problem)
        };
        strays.take(100).chain(misfits).map(fault).collect()
    }

    /// The documents of the instance called `name`. They have yet to be validated.
    pub fn render(&self, name: &str, values: &Values) -> Result<Vec<Value>, Invalid> {
        let mut faults = self.objections(values, &PatternBudget::default(), |_| false);
        if !syntax::NAME.matches(name) {
            faults.insert(0, ValidationError::new("name", format!("must be {}", syntax::NAME.description)));
        }
        if !faults.is_empty() {
            return Err(Invalid { faults });
        }
        let chosen = |(key, it): (&String, &Parameter)| (key.clone(), values.get(key).unwrap_or(&it.default).clone());
        let values = self.parameters.iter().map(chosen).collect();
        let faults = self.growth(&values).excess(limits::SPECS);
        if faults.is_empty() { Ok(self.filled(name, &values)) } else { Err(Invalid { faults }) }
    }

    fn growth(&self, values: &Values) -> Volume {
        self.documents.iter().map(|document| placeholder::growth(document, values)).sum()
    }

    fn filled(&self, name: &str, values: &Values) -> Vec<Value> {
        self.documents.iter().map(|document| placeholder::fill(document, name, values)).collect()
    }

    pub(super) fn check(&self, check: &Check<'_>) {
        for (check, team) in check.at("teams").items(self.teams.as_deref().unwrap_or_default()) {
            check.text(team.as_str(), &syntax::NAME);
        }
        let mut defaults = Values::new();
        for (check, name, parameter) in check.at("parameters").entries(&self.parameters, 50, &PARAMETER_NAME) {
            if self.parameters.len() <= 50 && parameter.check(&check) {
                defaults.insert(name.to_owned(), parameter.default.clone());
            }
        }

        let (list, mut uses, mut is_sound) = (check.at("documents"), 0, true);
        for (check, document) in list.items(&self.documents) {
            is_sound &= check_envelope(document, &check) & self.check_placeholders(document, &check, &mut uses);
        }
        list.require(uses <= MOST_USES, format!("must use parameters at most {MOST_USES} times"));
        let volume = || self.documents.iter().map(Volume::of).sum::<Volume>() + self.growth(&defaults);
        if is_sound && uses <= MOST_USES && list.is_intact() && list.expands_to(volume()) {
            for fault in parse::validate_with_placeholders(&self.filled(INSTANCE, &defaults)) {
                let document = list.item(fault.document.unwrap_or_default());
                let place = if fault.path.is_empty() { document } else { document.at(&fault.path) };
                place.fault(fault.message);
            }
        }
    }

    /// Says whether all are sound.
    fn check_placeholders(&self, tree: &Value, check: &Check<'_>, uses: &mut usize) -> bool {
        match tree {
            Value::String(text) => match placeholder::whole(text, PARAMETERS) {
                Some(name) => {
                    *uses += 1;
                    demand(check, self.parameters.contains_key(name), "names no parameter of the template")
                }
                None => check_text(text, check),
            },
            Value::Array(items) => check
                .items(items)
                .fold(true, |is_sound, (check, item)| is_sound & self.check_placeholders(item, &check, uses)),
            Value::Object(map) => map.iter().fold(true, |is_sound, (key, value)| {
                is_sound & check_text(key, &check.at(key)) & self.check_placeholders(value, &check.at(key), uses)
            }),
            _ => true,
        }
    }
}

fn demand(check: &Check<'_>, holds: bool, message: &str) -> bool {
    check.require(holds, message);
    holds
}

fn check_text(text: &str, check: &Check<'_>) -> bool {
    let rest = text.replace(INSTANCE_NAME, "");
    let not_text = "a parameter must be a whole value, and cannot be part of a text or a key";
    demand(check, !placeholder::mentions(&rest, PARAMETERS), not_text)
        & demand(check, !placeholder::mentions(&rest, INSTANCE), "the only instance placeholder is ${instance.name}")
}

/// No value may choose what is written, or under which name and team.
fn check_envelope(document: &Value, check: &Check<'_>) -> bool {
    let is_object = Kind::ALL.iter().any(|kind| document["kind"] == kind.as_str());
    let mut is_sound = demand(&check.at("kind"), is_object, "must be Cluster or Mesh");

    let (metadata, check) = (&document["metadata"], check.at("metadata"));
    let suffix = metadata["name"].as_str().and_then(|name| name.strip_prefix(INSTANCE_NAME));
    let is_derived = suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('-'));
    is_sound &= demand(&check.at("name"), is_derived, "must be ${instance.name}, alone or followed by - and more");
    for field in ["team", "uid", "generation"] {
        is_sound &= demand(&check.at(field), metadata[field].is_null(), "must be left out of a template");
    }
    let has_labels = metadata["labels"].is_null() || metadata["labels"].is_object();
    is_sound & demand(&check.at("labels"), has_labels, "must be a map")
}
