//! Who is asking, and what that lets them see and do.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::TokenId;

pub const DEFAULT_TEAM: &str = "default";

/// Each role may do all that those before it may. `viewer` reads and plans, `developer` gets `view` and `edit`
/// credentials for clusters, `operator` writes, and `admin` spans all teams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "sqlx", sqlx(type_name = "text", rename_all = "lowercase"))]
pub enum Role {
    Viewer,
    Developer,
    Operator,
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a caller has proved. Unlike a name, no two callers share it.
#[derive(Clone, Debug)]
pub enum Credential {
    Token(TokenId),
    Issued { issuer: String, subject: String },
    Service(String),
}

impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(id) => write!(f, "token/{id}"),
            Self::Issued { issuer, subject } => write!(f, "issuer/{issuer}/{subject}"),
            Self::Service(name) => write!(f, "service/{name}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub credential: Credential,
    pub name: String,
    pub team: String,
    pub role: Role,
    /// The person whom a trusted token has named. It is recorded, and changes no right.
    pub on_behalf_of: Option<String>,
}

impl Caller {
    /// A part of the service that acts for `team` without a token, such as a hook.
    pub fn service(name: impl Into<String>, team: impl Into<String>) -> Self {
        let name = name.into();
        let credential = Credential::Service(name.clone());
        Self { credential, name, team: team.into(), role: Role::Operator, on_behalf_of: None }
    }

    /// The one team whose objects and jobs exist for this caller, or `None` for all teams.
    pub fn confined_to(&self) -> Option<&str> {
        (self.role != Role::Admin).then_some(self.team.as_str())
    }

    pub fn sees(&self, team: &str) -> bool {
        self.confined_to().is_none_or(|own| own == team)
    }
}
