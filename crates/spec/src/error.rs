//! What is wrong with an input, and where.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One validation error in a document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Fault)]
pub struct ValidationError {
    /// The field at fault, with `[0]` for a list's first item. Empty when the input as a whole is at fault.
    #[schema(examples("spec.eks.managedNodeGroups.initial.size.min"))]
    pub path: String,
    /// What is wrong, and what is allowed.
    pub message: String,
    /// Which document of the input, counted from 0. Empty documents are not counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document: Option<usize>,
    /// The line in the input, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The column in the input, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
    /// The team's guardrail that it breaks, if it is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(examples("maxNodes"))]
    pub rule: Option<String>,
}

impl ValidationError {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into(), document: None, line: None, column: None, rule: None }
    }
}

impl fmt::Display for ValidationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

/// An input that was refused, with all its faults in the order in which they appear.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema, thiserror::Error)]
#[error("{}", .faults.iter().map(ValidationError::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Invalid {
    /// Never empty.
    pub faults: Vec<ValidationError>,
}

impl From<ValidationError> for Invalid {
    fn from(fault: ValidationError) -> Self {
        Self { faults: vec![fault] }
    }
}
