//! Who may use each route, and which are audited. [`super::gate`] enforces it, and the OpenAPI document states it.

use std::collections::HashMap;

use axum::http::Method;
use meshwright_core::caller::Role;
use meshwright_core::caller::Role::{Admin, Developer, Operator, Viewer};
use meshwright_spec::Kind;
use url::form_urlencoded;
use utoipa::openapi::OpenApi;

use self::Rule::{Plannable, Public, Read, Reveal, Signed, Write};

/// `{objects}` stands for `clusters` and `meshes`. Keeping teams apart is the handlers' part.
const RULES: &[(&str, Rule)] = &[
    ("GET /", Public),
    ("GET /docs", Public),
    ("GET /console/{*file}", Public),
    ("GET /healthz", Public),
    ("GET /readyz", Public),
    ("GET /metrics", Public),
    ("GET /openapi.json", Public),
    ("GET /schema.json", Public),
    ("POST /v1/apply", Plannable(Operator)),
    ("GET /v1/{objects}", Read(Viewer)),
    ("POST /v1/{objects}", Plannable(Operator)),
    ("GET /v1/{objects}/{name}", Read(Viewer)),
    ("PUT /v1/{objects}/{name}", Plannable(Operator)),
    ("PATCH /v1/{objects}/{name}", Plannable(Operator)),
    ("DELETE /v1/{objects}/{name}", Plannable(Operator)),
    ("GET /v1/{objects}/{name}/resources", Read(Viewer)),
    ("POST /v1/{objects}/{name}/drift-check", Write(Operator)),
    ("POST /v1/{objects}/{name}/repair", Plannable(Operator)),
    ("POST /v1/{objects}/{name}/refresh", Plannable(Operator)),
    ("POST /v1/{objects}/{name}/extend", Write(Operator)),
    // Even its dry run shows a cluster that is not the team's yet.
    ("POST /v1/clusters/{name}/adopt", Write(Operator)),
    ("GET /v1/clusters/{name}/kubeconfig", Read(Viewer)),
    ("POST /v1/clusters/{name}/credentials", Reveal(Developer)),
    ("GET /v1/clusters/{name}/ssh-key", Reveal(Operator)),
    ("POST /v1/meshes/{name}/rotate", Write(Operator)),
    ("GET /v1/secrets", Read(Viewer)),
    ("GET /v1/secrets/{name}", Read(Viewer)),
    ("PUT /v1/secrets/{name}", Write(Operator)),
    ("DELETE /v1/secrets/{name}", Write(Operator)),
    ("GET /v1/jobs", Read(Viewer)),
    ("GET /v1/jobs/{id}", Read(Viewer)),
    ("GET /v1/jobs/{id}/steps", Read(Viewer)),
    ("GET /v1/jobs/{id}/events", Read(Viewer)),
    ("POST /v1/jobs/{id}/cancel", Write(Operator)),
    ("POST /v1/jobs/{id}/retry", Write(Operator)),
    ("GET /v1/accounts", Read(Viewer)),
    // It shows what the account allows, which those who write specs for it could find out by trying.
    ("GET /v1/doctor", Read(Operator)),
    ("GET /v1/unknown-resources", Read(Admin)),
    ("GET /v1/backstage/catalog", Read(Viewer)),
    ("GET /v1/webhooks", Read(Viewer)),
    ("GET /v1/webhooks/{name}/deliveries", Read(Viewer)),
    ("POST /v1/webhooks/{name}/deliveries/{id}/retry", Write(Operator)),
    ("GET /v1/whoami", Read(Viewer)),
    // Were operators to make tokens, a job's five-minute token could be turned into a lasting one.
    ("POST /v1/tokens", Write(Admin)),
    ("GET /v1/tokens", Read(Admin)),
    ("GET /v1/tokens/{id}", Read(Admin)),
    ("DELETE /v1/tokens/{id}", Write(Admin)),
    ("POST /v1/tokens/{id}/confirm", Write(Admin)),
    ("POST /v1/confirm-tokens", Write(Admin)),
    ("POST /v1/suspend-tokens", Write(Admin)),
    ("GET /v1/audit", Read(Operator)),
    ("GET /v1/teams", Read(Viewer)),
    ("POST /v1/teams", Plannable(Admin)),
    ("GET /v1/teams/{name}", Read(Viewer)),
    ("PUT /v1/teams/{name}", Plannable(Admin)),
    ("PATCH /v1/teams/{name}", Plannable(Admin)),
    ("DELETE /v1/teams/{name}", Plannable(Admin)),
    ("GET /v1/templates", Read(Viewer)),
    ("POST /v1/templates", Plannable(Admin)),
    ("GET /v1/templates/{name}", Read(Viewer)),
    ("PUT /v1/templates/{name}", Plannable(Admin)),
    ("PATCH /v1/templates/{name}", Plannable(Admin)),
    ("DELETE /v1/templates/{name}", Plannable(Admin)),
    ("GET /v1/templates/{name}/schema", Read(Viewer)),
    ("POST /v1/templates/{name}/instantiate", Plannable(Operator)),
    ("GET /v1/hooks", Read(Viewer)),
    ("POST /v1/hooks", Plannable(Operator)),
    ("GET /v1/hooks/{name}", Read(Viewer)),
    ("PUT /v1/hooks/{name}", Plannable(Operator)),
    ("PATCH /v1/hooks/{name}", Plannable(Operator)),
    ("DELETE /v1/hooks/{name}", Plannable(Operator)),
    ("GET /v1/hooks/{name}/environments", Read(Viewer)),
    ("POST /v1/hooks/{name}", Signed),
];

/// What holds for a route that [`RULES`] forgets.
const STRICTEST: Rule = Write(Admin);

/// Each role is the lowest that is let in.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Public,
    /// Audited. It takes no token: its handler checks a signature, and then calls [`super::trail::Trail::admit`].
    Signed,
    Read(Role),
    /// Audited, since it hands out a secret.
    Reveal(Role),
    /// Audited.
    Write(Role),
    /// A write whose handler honours `dryRun`. A dry run counts as a read, open to viewers unless only admins write.
    Plannable(Role),
}

impl Rule {
    pub fn of(method: &str, path: &str) -> Self {
        let asked = format!("{method} {path}");
        let covers = |route: &str| Kind::ALL.iter().any(|kind| route.replace("{objects}", kind.plural()) == asked);
        RULES.iter().find(|(route, _)| covers(route)).map_or(STRICTEST, |(_, rule)| *rule)
    }

    /// The rule for one request.
    pub fn given(self, query: &str) -> Self {
        let dry_runs = || form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key == "dryRun");
        match self {
            Plannable(role) if dry_runs().map(|(_, value)| value).eq(["true"]) => {
                Read(if role == Admin { Admin } else { Viewer })
            }
            rule => rule,
        }
    }

    /// `None` for a route that takes no token.
    pub fn role(self) -> Option<Role> {
        match self {
            Public | Signed => None,
            Read(role) | Reveal(role) | Write(role) | Plannable(role) => Some(role),
        }
    }

    pub fn is_audited(self) -> bool {
        !matches!(self, Public | Read(_))
    }
}

#[derive(Clone)]
pub struct Route {
    pub operation: String,
    pub rule: Rule,
}

/// By method and path.
pub struct Policy(HashMap<String, Route>);

impl Policy {
    pub fn of(document: &mut OpenApi) -> Self {
        let routes = super::openapi::operations(document).map(|(method, path, operation)| {
            let operation = operation.operation_id.clone().unwrap_or_default();
            (format!("{method} {path}"), Route { operation, rule: Rule::of(method, path) })
        });
        Self(routes.collect())
    }

    pub fn route(&self, method: &Method, path: &str) -> Route {
        // The handler of a GET answers HEAD too.
        let method = if method == Method::HEAD { "GET" } else { method.as_str() };
        let key = format!("{method} {path}");
        // The console's pages are not in the document.
        self.0.get(&key).cloned().unwrap_or_else(|| Route { operation: key, rule: Rule::of(method, path) })
    }
}
