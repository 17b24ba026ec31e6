//! Teams, templates and hooks under the verbs of every document.

use http::Method;
use serde_json::{Value, json};

use super::helpers::{case, define, gke_template, list, patch, put_secret, text};
use crate::tests::app::TestApp;
use crate::tests::client::{Answer, Client, Sending, path_of};
use crate::tests::specs::{document, merged, team};

const SECRET: &str = "a secret that is long enough";

/// With the secret and the template that [`hook`] names.
async fn start() -> TestApp {
    let app = TestApp::start().await;
    put_secret(&app.admin, "key", SECRET).await.expect(200);
    define(&app.admin, &gke_template("base")).await;
    app
}

fn hook(name: &str, spec: Value) -> Value {
    let own = json!({ "source": "github", "repository": "example/shop", "secretRef": "key", "template": "base" });
    document("Hook", name, merged(&own, spec))
}

#[track_caller]
fn refused_fields(answer: &Answer) -> Vec<String> {
    answer.errors().into_keys().collect()
}

#[tokio::test]
async fn a_definition_takes_every_verb_and_starts_no_job() {
    let app = start().await;
    for (definition, edit) in [
        (team("verbs", json!({ "maxNodes": 5 })), json!({ "guardrails": { "maxNodes": 6 } })),
        (gke_template("verbs"), json!({ "description": "another" })),
        (hook("verbs", json!({})), json!({ "allowForks": true })),
    ] {
        case(&definition["kind"], check_verbs(&app.admin, &definition, edit)).await;
    }
}

async fn check_verbs(api: &Client, definition: &Value, edit: Value) {
    let path = path_of(definition);
    let collection = path.trim_end_matches("/verbs");

    let planned = api.put(&format!("{path}?dryRun=true"), definition).await.expect(200);
    let (changes, digest) = (list(&planned["plan"]["changes"]), text(&planned["plan"]["digest"]));
    assert_eq!(Vec::from_iter(changes.iter().map(|change| text(&change["action"]))), ["create"]);
    api.get(&path).await.problem(404);
    let created = api.post(&format!("{collection}?expectPlan={digest}"), definition).await.expect(200);
    assert_eq!(created, json!({ "kind": definition["kind"], "name": "verbs", "generation": 1, "outcome": "created" }));
    assert_eq!(api.post(collection, definition).await.problem(409)["code"], "already-exists");

    let read = api.get(&path).await;
    let first = read.expect(200);
    assert_eq!(first["spec"], definition["spec"]);
    assert_eq!(api.put(&path, &first).await.expect(200)["outcome"], "unchanged");
    assert_eq!(api.read(&path).await, first);
    let labels = json!({ "metadata": { "labels": { "a": "b" } } });
    assert_eq!(patch(api, &path, labels).await.expect(200)["outcome"], "relabelled");
    let labelled = api.items(&format!("{collection}?label=a=b")).await;
    assert_eq!(Vec::from_iter(labelled.iter().map(|item| text(&item["metadata"]["name"]))), ["verbs"]);

    let change = json!({ "spec": edit });
    let outdated = patch(api, &format!("{path}?expectPlan={digest}"), change.clone()).await;
    assert_eq!(outdated.problem(409)["code"], "plan-changed");
    let conditional = api.request(Method::PATCH, &path).header("if-match", read.header("etag"));
    conditional.json(&change).answer().await.problem(412);
    assert_eq!(patch(api, &path, change).await.expect(200)["generation"], 2);
    assert_eq!(api.read(&path).await["spec"], merged(&definition["spec"], edit));
    assert_eq!(api.put(&path, &first).await.problem(409)["code"], "stale");
    let unknown = patch(api, &path, json!({ "spec": { "colour": "red" } })).await;
    assert_eq!(refused_fields(&unknown), ["spec.colour"]);
    let moved = patch(api, &path, json!({ "metadata": { "team": "other" } })).await;
    assert_eq!(refused_fields(&moved), ["metadata.team"]);

    let removal = api.delete(&format!("{path}?dryRun=true")).await.expect(200);
    assert_eq!(removal["plan"]["changes"][0]["action"], "delete");
    assert_eq!(api.delete(&format!("{path}?generation=1")).await.problem(409)["code"], "stale");
    assert_eq!(api.delete(&path).await.expect(200)["outcome"], "deleted");
    api.get(&path).await.problem(404);
    assert!(api.items("/v1/jobs").await.is_empty());
}

#[tokio::test]
async fn a_team_cannot_write_what_it_is_held_to_or_see_what_is_another_teams() {
    let app = start().await;
    let (own, other) = (app.admin.as_role("operator", "red").await, app.admin.as_role("operator", "blue").await);
    let template = merged(&gke_template("for-red"), json!({ "spec": { "teams": ["red"] } }));
    let definitions = [team("red", json!({ "maxNodes": 1 })), template];
    let admin = app.admin.as_role("admin", "red").await;
    admin.post("/v1/apply?set=infra", &json!(definitions)).await.expect(200);
    put_secret(&own, "key", SECRET).await.expect(200);
    define(&own, &hook("red", json!({ "template": "for-red" }))).await;

    for definition in &definitions {
        for route in ["/v1/apply?dryRun=true", "/v1/apply?dryRun=false"] {
            own.post(route, &json!([definition])).await.problem(403);
        }
    }
    let red = hook("red", json!({}));
    own.post("/v1/apply?set=infra&prune=true", &json!([red])).await.problem(403);

    for (collection, name) in [("/v1/teams", "red"), ("/v1/templates", "for-red"), ("/v1/hooks", "red")] {
        let path = format!("{collection}/{name}");
        own.read(&path).await;
        other.get(&path).await.problem(404);
        let seen = Value::Array(other.items(collection).await).to_string();
        assert!(!seen.contains(name), "{path} is in {seen}");
    }
    other.post("/v1/templates/for-red/instantiate", &json!({ "name": "x" })).await.problem(404);
    other.put("/v1/hooks/red", &red).await.problem(409);
    let in_other_team = merged(&hook("blue", json!({})), json!({ "metadata": { "team": "red" } }));
    other.put("/v1/hooks/blue", &in_other_team).await.problem(403);
    let borrowing = other.put("/v1/hooks/blue", &hook("blue", json!({ "template": "for-red" }))).await;
    assert_eq!(refused_fields(&borrowing), ["spec.secretRef", "spec.template"]);
}

#[tokio::test]
async fn a_mistake_is_one_error_in_its_place() {
    let app = start().await;
    for (definition, field) in [
        (team("bad", json!({ "regions": ["EU West"] })), "spec.guardrails.regions[0]"),
        (team("bad", json!({ "maxNodes": -1 })), "spec.guardrails.maxNodes"),
        (team("bad", json!({ "trustedCidrs": ["192.0.2.0/24"] })), "spec.guardrails.trustedCidrs"),
        (hook("two--hyphens", json!({})), "metadata.name"),
        (hook("bad", json!({ "repository": null })), "spec.repository"),
        (hook("bad", json!({ "source": "generic", "repository": null })), "spec.secretRef"),
        (hook("bad", json!({ "values": { "note": "at ${event.commit}" } })), "spec.values.note"),
        (hook("bad", json!({ "values": { "note": "${event.title}" } })), "spec.values.note"),
        (hook("bad", json!({ "values": { "nodes": "${event.id}" } })), "spec.values.nodes"),
        (hook("bad", json!({ "values": { "colour": "red" } })), "spec.values.colour"),
    ] {
        case(&definition, async {
            let answer = app.admin.put(&path_of(&definition), &definition).await;
            assert_eq!(refused_fields(&answer), [field]);
        })
        .await;
    }
}
