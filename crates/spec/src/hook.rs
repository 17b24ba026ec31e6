//! The `Hook` document.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::check::Check;
use crate::syntax::Syntax;
use crate::template::placeholder;
use crate::{Metadata, SecretRef, Values, syntax};

/// Follows the hook's name in the names of its environments. No hook's name holds it, so a name shows whose it is.
pub const HOOK_SEPARATOR: &str = "--";

/// With an environment's id and a short suffix, it must fit GKE's 40 characters.
static HOOK_NAME: Syntax = Syntax::new(
    "[a-z](-?[a-z0-9])*",
    24,
    "1 to 24 lowercase letters, digits and single hyphens, with a letter first and no hyphen last",
);

static REPOSITORY: Syntax = Syntax::new(r"[\w.+-]+(/[\w.+-]+)+", 500, "a repository's path, such as example/shop");

const EVENT: &str = "event";
const FACTS: [&str; 3] = ["id", "branch", "commit"];

/// Gives each open pull request of a repository an environment of its own, made from a template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HookSpec {
    /// Who sends the events.
    pub source: HookSource,
    /// The repository whose pull requests count, such as `example/shop`. Required for `github` and `gitlab`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The secret that authenticates the sender.
    pub secret_ref: SecretRef,
    /// The Template that environments are made from.
    pub template: String,
    /// The template's parameters. A value may be `${event.id}`, `${event.branch}` or `${event.commit}`. Default: none.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub values: Values,
    /// Whether pull requests from forks get environments too. Default: false.
    #[serde(default)]
    pub allow_forks: bool,
}

/// Who sends a hook's events: GitHub, GitLab, or anything that signs as Standard Webhooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum HookSource {
    Github,
    Gitlab,
    Generic,
}

impl HookSpec {
    /// The fact of an event that one of `values` stands for.
    pub fn fact_in(value: &Value) -> Option<&str> {
        placeholder::whole(value.as_str()?, EVENT)
    }

    pub(super) fn check(&self, metadata: &Metadata, document: &Check<'_>) {
        if syntax::NAME.matches(&metadata.name) {
            document.at("metadata").at("name").text(metadata.name.as_str(), &HOOK_NAME);
        }
        let check = document.at("spec");
        let repository = check.at("repository");
        if repository.text(self.repository.as_deref(), &REPOSITORY) && check.has_intact(&["source"]) {
            if self.source == HookSource::Generic {
                repository.require(self.repository.is_none(), "has no meaning for a generic hook");
            } else {
                repository.require(self.repository.is_some(), format!("is required: {}", REPOSITORY.description));
            }
        }
        self.secret_ref.check(&check.at("secretRef"));
        check.at("template").text(self.template.as_str(), &syntax::NAME);
        for (name, value) in &self.values {
            let is_sound = match Self::fact_in(value) {
                Some(fact) => FACTS.contains(&fact),
                None => !placeholder::mentions(&value.to_string(), EVENT),
            };
            let message = "can take ${event.id}, ${event.branch} or ${event.commit}, and only as its whole value";
            check.at("values").at(name).require(is_sound, message);
        }
    }
}
