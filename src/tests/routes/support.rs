//! What the tests of the routes share.

use http::Method;
use serde_json::Value;
use url::form_urlencoded;

use crate::tests::client::{Answer, Client, Sending};

pub fn with_query(path: &str, pairs: &[(&str, &str)]) -> String {
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

pub fn yaml(document: &Value) -> String {
    serde_saphyr::to_string(document).unwrap()
}

/// Sends the documents as one YAML stream.
pub async fn apply(client: &Client, documents: &[Value]) -> Answer {
    let texts: Vec<String> = documents.iter().map(yaml).collect();
    client.send_yaml(Method::POST, "/v1/apply", texts.join("\n---\n")).await
}

pub async fn patch(client: &Client, path: &str, body: &Value) -> Answer {
    client.request(Method::PATCH, path).json(body).answer().await
}

/// A PUT without a `Content-Type`.
pub async fn put_text(client: &Client, path: &str, text: &'static str) -> Answer {
    client.request(Method::PUT, path).body(text).answer().await
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The text that each item has at a JSON pointer.
pub fn texts_at(items: &[Value], pointer: &str) -> Vec<String> {
    items.iter().map(|item| text(item.pointer(pointer).unwrap()).to_owned()).collect()
}

#[track_caller]
pub fn exactly<const N: usize>(items: Vec<Value>) -> [Value; N] {
    assert_eq!(items.len(), N, "{items:?}");
    items.try_into().unwrap()
}

/// The paths of a 422's errors, sorted.
#[track_caller]
pub fn error_paths(answer: &Answer) -> Vec<String> {
    answer.errors().into_keys().collect()
}

/// The message that a 422 must have for this path.
#[track_caller]
pub fn error_at(answer: &Answer, path: &str) -> String {
    let mut errors = answer.errors();
    assert!(errors.contains_key(path), "no error at {path:?}: {errors:?}");
    errors.remove(path).unwrap()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in {text:?}");
}
