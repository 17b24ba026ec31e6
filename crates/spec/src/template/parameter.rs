//! A template's parameters, and the values that they take.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::pattern::{Pattern, PatternBudget, PatternError, TOO_COSTLY};
use crate::check::Check;

/// Characters in a text, or in all the items of a list.
const LONGEST: usize = 10_000;
const MOST_ITEMS: usize = 100;
const LONGEST_PATTERN: usize = 500;

/// A value that the caller chooses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = TemplateParameter)]
pub struct Parameter {
    /// Its type, as in JSON Schema. An `array` is a list of texts.
    #[serde(rename = "type")]
    pub value_type: ParameterType,
    /// Its label in a form. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Its help text in a form. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The value when the caller gives none. Without one, the parameter is required.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub default: Value,
    /// The only values that it, or an array's items, may have. Default: any.
    #[serde(default, rename = "enum", skip_serializing_if = "Vec::is_empty")]
    #[schema(min_items = 1, max_items = 200)]
    pub choices: Vec<Value>,
    /// A regular expression that the whole text, or each of an array's items, must match. Default: any text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// The lowest number. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum: Option<f64>,
    /// The highest number. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maximum: Option<f64>,
}

/// The type of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ParameterType {
    String,
    Integer,
    Number,
    Boolean,
    Array,
}

impl Parameter {
    /// What is wrong with `value`, in words that quote none of it.
    pub fn objection(&self, value: &Value, budget: &PatternBudget) -> Option<String> {
        let items = match (self.value_type, value) {
            (ParameterType::Array, Value::Array(items)) if items.len() <= MOST_ITEMS => items.as_slice(),
            (ParameterType::Array, _) => return Some(format!("must be a list of at most {MOST_ITEMS} texts")),
            _ => std::slice::from_ref(value),
        };
        if items.iter().filter_map(Value::as_str).map(|text| text.chars().count()).sum::<usize>() > LONGEST {
            return Some(format!("must be at most {LONGEST} characters"));
        }
        let pattern = match self.whole_pattern().map(|pattern| Pattern::compile(&pattern, budget)) {
            Some(Err(PatternError::TooCostly)) => return Some(TOO_COSTLY.to_owned()),
            compiled => compiled.and_then(Result::ok),
        };
        let problem = items.iter().find_map(|item| self.mismatch(item).or_else(|| self.excess(item, pattern.as_ref())));
        problem
            .map(|problem| if value.is_array() && self.is_array() { format!("each item {problem}") } else { problem })
    }

    /// The JSON Schema of the values that have no [`Self::objection`].
    pub(super) fn schema(&self) -> Value {
        let choices = (!self.choices.is_empty()).then_some(&self.choices);
        let limits = json!({
            "type": if self.is_array() { ParameterType::String } else { self.value_type },
            "enum": choices,
            "pattern": self.whole_pattern(),
            "minimum": self.minimum.map(plainest),
            "maximum": self.maximum.map(plainest),
            "maxLength": self.takes_text().then_some(LONGEST),
        });
        let mut schema = match self.is_array() {
            true => json!({"type": "array", "items": without_nulls(limits), "maxItems": MOST_ITEMS}),
            false => limits,
        };
        schema["title"] = json!(self.title);
        schema["description"] = json!(self.description);
        schema["default"] = self.default.clone();
        without_nulls(schema)
    }

    fn is_array(&self) -> bool {
        self.value_type == ParameterType::Array
    }

    fn takes_text(&self) -> bool {
        matches!(self.value_type, ParameterType::String | ParameterType::Array)
    }

    /// A pattern in JSON Schema matches any part of a text unless it is anchored.
    fn whole_pattern(&self) -> Option<String> {
        self.pattern.as_ref().map(|pattern| format!("^(?:{pattern})$"))
    }

    fn mismatch(&self, item: &Value) -> Option<String> {
        let (fits, wanted) = match self.value_type {
            ParameterType::String | ParameterType::Array => (item.is_string(), "text, in quotes if need be"),
            ParameterType::Integer => (item.as_f64().is_some_and(|number| number.fract() == 0.0), "a whole number"),
            ParameterType::Number => (item.is_number(), "a number"),
            ParameterType::Boolean => (item.is_boolean(), "true or false"),
        };
        (!fits).then(|| format!("must be {wanted}"))
    }

    fn excess(&self, item: &Value, pattern: Option<&Pattern<'_>>) -> Option<String> {
        let is_chosen = |choice: &Value| choice == item || (choice.is_number() && choice.as_f64() == item.as_f64());
        if !self.choices.is_empty() && !self.choices.iter().any(is_chosen) {
            let choices: Vec<_> = self.choices.iter().map(Value::to_string).collect();
            return Some(format!("must be one of: {}", choices.join(", ")));
        }
        if let (Some(text), Some(written)) = (item.as_str(), &self.pattern) {
            return match pattern.map_or(Some(false), |pattern| pattern.matches(text)) {
                Some(matches) => (!matches).then(|| format!("must match {written}")),
                None => Some(TOO_COSTLY.to_owned()),
            };
        }
        match (item.as_f64()?, self.minimum, self.maximum) {
            (number, Some(least), _) if number < least => Some(format!("must be {least} or more")),
            (number, _, Some(most)) if number > most => Some(format!("must be {most} or less")),
            _ => None,
        }
    }

    /// Says whether it has a default that can be used.
    pub(super) fn check(&self, check: &Check<'_>) -> bool {
        if !check.is_intact() {
            return false;
        }
        let is_numeric = matches!(self.value_type, ParameterType::Integer | ParameterType::Number);
        for (field, bound) in [("minimum", self.minimum), ("maximum", self.maximum)] {
            check.at(field).require(is_numeric || bound.is_none(), "is only for an integer or a number");
        }
        let is_ordered = self.minimum.zip(self.maximum).is_none_or(|(least, most)| least <= most);
        check.at("minimum").require(is_ordered, "must not be more than maximum");
        for (check, choice) in check.at("enum").items(&self.choices) {
            self.mismatch(choice).into_iter().for_each(|problem| check.fault(problem));
        }
        if let Some(problem) = self.pattern.as_deref().and_then(|pattern| self.flaw_in(pattern, check.pattern_budget()))
        {
            check.at("pattern").fault(problem);
            return false;
        }
        if self.default.is_null() {
            return false;
        }
        self.objection(&self.default, check.pattern_budget())
            .map(|problem| check.at("default").fault(problem))
            .is_none()
    }

    fn flaw_in(&self, pattern: &str, budget: &PatternBudget) -> Option<String> {
        if !self.takes_text() {
            return Some("is only for a string or an array".to_owned());
        }
        if pattern.len() > LONGEST_PATTERN {
            return Some(format!("must be at most {LONGEST_PATTERN} bytes"));
        }
        Some(match Pattern::compile(pattern, budget).err()? {
            PatternError::Invalid(error) => format!("must be a regular expression: {error}"),
            PatternError::TooCostly => TOO_COSTLY.to_owned(),
        })
    }
}

/// `5` rather than `5.0`.
fn plainest(number: f64) -> Value {
    number.to_string().parse().unwrap_or_default()
}

pub(super) fn without_nulls(mut schema: Value) -> Value {
    if let Value::Object(keywords) = &mut schema {
        keywords.retain(|_, value| !value.is_null());
    }
    schema
}
