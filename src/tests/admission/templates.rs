//! Templates: their parameters and their instances.

use serde_json::{Value, json};

use super::helpers::{assert_contains, case, define, list, text};
use crate::tests::app::TestApp;
use crate::tests::client::{Answer, Client};
use crate::tests::specs::{document, gke_cluster, merged};

fn parameters() -> Value {
    json!({
        "owner": { "type": "string", "title": "Owner", "pattern": "[a-z]+|nobody-else" },
        "zone": { "type": "string", "enum": ["europe-west1-b", "us-central1-a"], "default": "europe-west1-b" },
        "nodes": { "type": "integer", "minimum": 1, "maximum": 5, "default": 2 },
        "share": { "type": "number", "maximum": 0.5, "default": 0.25 },
        "secure": { "type": "boolean", "default": false },
        "networkTags": { "type": "array", "pattern": "[a-z]+", "default": [] },
        "note": { "type": "string", "default": "" },
    })
}

fn cluster() -> Value {
    let pool = json!({
        "sizePerZone": { "max": "${params.nodes}" },
        "secureBoot": "${params.secure}",
        "networkTags": "${params.networkTags}",
    });
    let annotations = json!({ "note": "${params.note}", "script": "cd ${HOME}" });
    merged(
        &gke_cluster("${instance.name}-east", json!({ "location": "${params.zone}", "nodePools": { "main": pool } })),
        json!({ "metadata": { "annotations": annotations }, "spec": { "tags": { "owner": "${params.owner}" } } }),
    )
}

/// With the template `pair`, of a cluster and its mesh. The client is an operator of the team `shop`.
async fn start() -> (TestApp, Client) {
    let spec = json!({
        "version": "1.31.4",
        "members": { "${instance.name}-east": {} },
        "values": { "istiod": { "share": "${params.share}", "note": "${params.note}" } },
    });
    let documents = [cluster(), document("Mesh", "${instance.name}", spec)];
    let template = document("Template", "pair", json!({ "parameters": parameters(), "documents": documents }));
    let app = TestApp::start().await;
    define(&app.admin, &template).await;
    let operator = app.admin.as_role("operator", "shop").await;
    (app, operator)
}

async fn instantiate(api: &Client, name: &str, values: Value) -> Answer {
    api.post("/v1/templates/pair/instantiate", &json!({ "name": name, "values": values })).await
}

/// The path of each error, in order.
#[track_caller]
fn paths(answer: &Answer) -> Vec<String> {
    let refusal = answer.problem(422);
    list(&refusal["errors"]).iter().map(|error| text(&error["path"]).to_owned()).collect()
}

#[tokio::test]
async fn an_instance_takes_over_nothing() {
    let (app, operator) = start().await;
    operator.submit(&gke_cluster("live-east", json!({}))).await;
    instantiate(&operator, "ours", json!({ "owner": "ada" })).await.expect(202);
    let other = app.admin.as_role("operator", "other").await;
    for (api, name) in [(&operator, "live"), (&other, "ours")] {
        let answer = instantiate(api, name, json!({ "owner": "eve" })).await;
        assert_eq!(answer.problem(409)["code"], "already-exists", "{name}");
    }
    operator.get("/v1/meshes/live").await.problem(404);
}

#[tokio::test]
async fn a_value_stays_the_data_that_it_was() {
    let (_app, operator) = start().await;
    for note in [
        "x\"\n    deletionProtection: true\n---\nkind: Team",
        "\", \"team\": \"other",
        "${params.owner}",
        "a ${instance.name}",
        "{a: [1]}",
        "null",
        "1.10",
    ] {
        case(note, async {
            instantiate(&operator, "data", json!({ "owner": "ada", "note": note })).await.expect(202);
            assert_eq!(operator.read("/v1/clusters/data-east").await["metadata"]["annotations"]["note"], note);
            let values = json!({ "istiod": { "share": 0.25, "note": note } });
            assert_eq!(operator.read("/v1/meshes/data").await["spec"]["values"], values);
        })
        .await;
    }
}

#[tokio::test]
async fn what_a_template_yields_is_validated_like_any_document() {
    let (_app, operator) = start().await;
    let misnamed = operator.post("/v1/templates/pair/instantiate", &json!({ "name": "Bad Name" })).await;
    assert_eq!(paths(&misnamed), ["name", "values.owner"]);
    let long = instantiate(&operator, "long", json!({ "owner": "a".repeat(64) })).await;
    assert_eq!(paths(&long), ["spec.tags.owner"]);
    let refusal = instantiate(&operator, "nul", json!({ "owner": "a", "note": "\0" })).await.problem(422);
    assert_contains(text(&refusal["errors"][0]["message"]), "NUL");
}

#[tokio::test]
async fn a_mistake_in_a_template_shows_when_it_is_stored() {
    let app = TestApp::start().await;
    let in_document = |edit: Value| json!({ "documents": [merged(&cluster(), edit)] });
    let in_parameters = |edit: Value| json!({ "parameters": edit });
    let sound = json!({ "parameters": parameters(), "documents": [cluster()] });
    for (edit, path) in [
        (in_document(json!({ "spec": { "cloudName": "x-${params.owner}" } })), "documents[0].spec.cloudName"),
        (
            in_document(json!({ "spec": { "tags": { "${params.owner}": "x" } } })),
            "documents[0].spec.tags.${params.owner}",
        ),
        (in_document(json!({ "spec": { "cloudName": "${params.unknown}" } })), "documents[0].spec.cloudName"),
        (
            in_document(json!({ "spec": { "gke": { "nodePools": { "main": { "machineTyp": "x" } } } } })),
            "documents[0].spec.gke.nodePools.main.machineTyp",
        ),
        (in_document(json!({ "metadata": { "name": "fixed" } })), "documents[0].metadata.name"),
        (in_document(json!({ "metadata": { "name": "${instance.name}1" } })), "documents[0].metadata.name"),
        (in_document(json!({ "metadata": { "team": "other" } })), "documents[0].metadata.team"),
        (in_document(json!({ "kind": "Team" })), "documents[0].kind"),
        (in_parameters(json!({ "zone": { "enum": null, "default": "nowhere" } })), "documents[0].spec.gke.location"),
        (in_parameters(json!({ "nodes": { "default": 9 } })), "parameters.nodes.default"),
        (in_parameters(json!({ "nodes": { "pattern": "x" } })), "parameters.nodes.pattern"),
        (in_parameters(json!({ "owner": { "pattern": "a)|(b" } })), "parameters.owner.pattern"),
        (in_parameters(json!({ "owner": { "enum": [1] } })), "parameters.owner.enum[0]"),
    ] {
        let template = document("Template", "flawed", merged(&sound, edit));
        case(format!("{path} of {template}"), async {
            let answer = app.admin.put("/v1/templates/flawed", &template).await;
            assert_eq!(paths(&answer), [format!("spec.{path}")]);
        })
        .await;
    }
}
