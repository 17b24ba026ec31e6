use super::*;

fn patched(patch: &str) -> Result<Document, Invalid> {
    let current = accepted(cluster_with("version: 1.35, tags: {a: b, c: d}", "logging: {types: [api, audit]}"));
    let expect = Expect { kind: Some(Kind::Cluster.into()), name: Some("shop".to_owned()) };
    match merge_patch(&stored(&current[0]), patch.as_bytes(), expect)? {
        AnyDocument::Object(document) => Ok(document),
        other => panic!("a cluster became {other:?}"),
    }
}

#[test]
fn maps_merge_null_removes_and_lists_are_replaced() {
    let patch = r#"{"spec": {"version": 1.40, "tags": {"a": null, "e": 0.10}, "eks": {
        "logging": {"types": ["scheduler"]}, "addons": {"coredns": {"configuration": {"gone": null}}}}}}"#;
    let expected = json!({
        "version": "1.40",
        "tags": {"c": "d", "e": "0.10"},
        "eks": {"region": "us-west-2", "logging": {"types": ["scheduler"]}, "addons": {"coredns": {"configuration": {}}}},
    });
    assert_eq!(patched(patch).map(|document| document.raw_spec), Ok(expected));
}

#[test]
fn the_result_is_validated_and_faults_point_into_the_patch() {
    let found = patched("spec:\n  version: null\n  eks:\n    region: mars\n").expect_err("it is invalid").faults;
    let places: Vec<_> = found.iter().map(|fault| (fault.path.as_str(), fault.line)).collect();
    assert_eq!(places, [("spec.version", Some(1)), ("spec.eks.region", Some(4))]);
}

#[test]
fn bad_patches_are_refused() {
    for (patch, words) in [
        (r#"[{"op": "remove", "path": "/spec/tags"}]"#, "single map"),
        ("{} {}", "single map"),
        (r#"{"metadata": {"name": "other"}}"#, "as in the URL"),
        (r#"{"spec": {"tags": {"a": null, "a": "x"}}}"#, "duplicate key"),
    ] {
        assert!(patched(patch).is_err_and(|invalid| invalid.to_string().contains(words)), "{patch}");
    }
}
