//! Users' text stays text. In `tests/e2e/`, `test_templates.py` shows it for templates, and `test_cli.py` for Helm
//! values and user data.

use serde_json::{Value, json};

use super::support::with_query;
use crate::tests::app::TestApp;
use crate::tests::specs::{document, eks_cluster, gke_cluster, merged};

const SQL: &str = r"'; DROP TABLE jobs; -- %_\ $1";

/// A template of one cluster, with its parameter `note` in an annotation.
fn template(name: &str) -> Value {
    let annotated = json!({ "metadata": { "annotations": { "note": "${params.note}" } } });
    let cluster = merged(&gke_cluster("${instance.name}", json!({})), annotated);
    let parameters = json!({ "note": { "type": "string", "default": "none" } });
    document("Template", name, json!({ "parameters": parameters, "documents": [cluster] }))
}

#[tokio::test]
async fn text_is_stored_and_searched_for_as_it_is() {
    let app = TestApp::start().await;
    let annotations = json!({ "note": format!("{SQL}\n\"é😀\u{202e}\x1b[2J") });
    let metadata = json!({ "metadata": { "labels": { "tier": "gold" }, "annotations": annotations } });
    app.admin.submit(&merged(&eks_cluster("shop", json!({})), metadata)).await;
    assert_eq!(app.admin.read("/v1/clusters/shop").await["metadata"]["annotations"], annotations);

    for (list, parameter, exact) in [
        ("/v1/jobs", "name", "shop"),
        ("/v1/audit", "name", "shop"),
        ("/v1/tokens", "team", "default"),
        ("/v1/clusters", "label", "tier=gold"),
    ] {
        let found = app.admin.items(&with_query(list, &[(parameter, exact)])).await;
        assert!(!found.is_empty(), "{list} has nothing for {exact}");
        let stem = &exact[..exact.len() - 1];
        for odd in [format!("{exact}{SQL}"), format!("{exact}' OR 'a'='a"), format!("{stem}%"), format!("{stem}_")] {
            let found = app.admin.items(&with_query(list, &[(parameter, odd.as_str())])).await;
            assert!(found.is_empty(), "{list} has {found:?} for {odd}");
        }
    }
}

#[tokio::test]
async fn a_nul_is_refused_and_the_refusal_recorded() {
    let app = TestApp::start().await;
    app.admin.post("/v1/apply", &json!([template("small")])).await.expect(200);
    for (path, body) in [
        ("/v1/apply", eks_cluster("shop", json!({ "tags": { "a": "b\0" } }))),
        ("/v1/tokens", json!({ "name": "a\0", "role": "viewer" })),
        ("/v1/tokens", json!({ "a\0": 1 })),
        ("/v1/templates/small/instantiate", json!({ "name": "a\0" })),
        ("/v1/templates/small/instantiate", json!({ "name": "a", "values": { "note": "a\0" } })),
        ("/v1/clusters/a/adopt", json!({ "account": "a\0", "eks": { "region": "us-west-2" } })),
        ("/v1/clusters/a/credentials", json!({ "role": "a\0" })),
    ] {
        let answer = app.admin.post(path, &body).await;
        assert_eq!(answer.status, 422, "{path} with {body}: {}", answer.text);
        answer.problem(422);
        let newest = app.admin.read("/v1/audit?limit=1").await;
        assert_eq!(newest["items"].as_array().unwrap().len(), 1, "{path} with {body}");
        assert_eq!(newest["items"][0]["requestId"], answer.header("x-request-id"), "{path} with {body}");
        assert_eq!(newest["items"][0]["status"], 422, "{path} with {body}");
    }
}
