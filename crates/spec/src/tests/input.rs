//! Input as people really send it, and its limits.

use super::*;

#[test]
fn encodings_and_line_ends_do_not_matter() {
    let clean = accepted(EXAMPLE);
    let windows = format!("\u{FEFF}{}", EXAMPLE.replace('\n', "\r\n"));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    assert_eq!(accepted(&windows), clean);
    assert_eq!(accepted(utf16(&windows, u16::to_le_bytes)), clean);
    assert_eq!(accepted(utf16(&windows, u16::to_be_bytes)), clean);
    assert_one_fault(utf16(EXAMPLE, u16::to_le_bytes), "", "UTF-16");
    assert_eq!(accepted(EXAMPLE.replace("---\n", "---\n\u{FEFF}")), clean);
    assert_one_fault(b"name: caf\xE9\n", "", "UTF-8");
}

#[test]
fn empty_documents_and_markers_are_skipped() {
    let padded = format!("%YAML 1.2\n---\n# nothing\n---\n{EXAMPLE}...\n%YAML 1.2\n---\n---");
    assert_eq!(accepted(padded), accepted(EXAMPLE));
    for empty in ["", "---\n", "# a comment\n", "[]", r#"{"items": []}"#] {
        assert_one_fault(empty, "", "no document");
    }
}

#[test]
fn json_comes_as_a_stream_a_list_or_a_page() {
    let clean = accepted(EXAMPLE);
    let [first, second] = [stored(&clean[0]), stored(&clean[1])];
    assert_eq!(accepted(format!("{first}\n{second}")), clean);
    assert_eq!(accepted(format!("{:#}", json!([first, second])).replace("  ", "\t")), clean);
    assert_eq!(accepted(json!({"items": [first, second], "nextCursor": null}).to_string()), clean);
}

#[test]
fn json_keeps_its_escapes_numbers_and_positions() {
    let json = r#"{"apiVersion": "meshwright/v1", "kind": "Cluster",
        "metadata": {"name": "a", "annotations": {"note": "\ud83d\ude00 \"\/"}},
        "spec": {"version": 1.30, "eks": {"region": "us-west-2"}}}"#;
    let document = accepted(json).remove(0);
    assert_eq!(document.metadata.annotations["note"], "😀 \"/");
    assert_eq!(document.raw_spec["version"], "1.30");
    let fault = faults(json.replace("us-west-2", "mars")).remove(0);
    assert_eq!((fault.line, fault.column), (Some(3), Some(43)));
    assert_one_fault(json.replace(r"\ude00", ""), "", "not a character");
}

#[test]
fn scalars_take_their_field_s_type_from_their_source_text() {
    let spec = raw_spec(&cluster_with(
        "version: 1.30, tags: {account: 012345678901, price: 0.20, billed: yes, empty: }",
        "oidcProvider: 'false', endpoint: {public: no}, managedNodeGroups: {main: {instanceTypes: [m5.large], \
         capacity: ON_DEMAND, size: {min: '1', max: 2.0}, labels: {gpu: no}, taints: [{key: a, effect: NO_SCHEDULE}]}}",
    ));
    let main = json!({
        "instanceTypes": ["m5.large"], "capacity": "onDemand", "size": {"min": 1, "max": 2},
        "labels": {"gpu": "no"}, "taints": [{"key": "a", "effect": "NoSchedule"}],
    });
    let expected = json!({
        "version": "1.30",
        "tags": {"account": "012345678901", "price": "0.20", "billed": "yes", "empty": ""},
        "eks": {
            "region": "us-west-2", "oidcProvider": false, "endpoint": {"public": false},
            "managedNodeGroups": {"main": main},
        },
    });
    assert_eq!(spec, expected);
    assert_eq!(raw_spec(&cluster_with("version: v1.35", ""))["version"], "1.35");
}

#[test]
fn null_leaves_a_field_out_but_keeps_a_named_entry() {
    let spec = raw_spec(&cluster("logging: null, addons: {coredns: }, encryption: {createKey: {}, keyArn: null}"));
    assert_eq!(spec["eks"], json!({"region": "us-west-2", "addons": {"coredns": {}}, "encryption": {"createKey": {}}}));
}

#[test]
fn free_form_values_keep_their_types_and_refuse_to_guess() {
    let with = |values: &str| mesh(&format!("members: {{shop: }}, values: {{istiod: {values}}}"));
    let spec = raw_spec(&with("{a: [1, -0.5, true, null, 'no', '1.30', 1.2.3, 100m, inf, !!str 7]}"));
    assert_eq!(spec["values"]["istiod"]["a"], json!([1, -0.5, true, null, "no", "1.30", "1.2.3", "100m", "inf", "7"]));
    assert_one_fault(with("{tag: 1.30}"), "istiod.tag", "quotes");
    assert_one_fault(with("{account: 012345678901}"), "istiod.account", "quotes");
    assert_one_fault(with("{enabled: no}"), "istiod.enabled", "write false");
    assert_one_fault(with("{a: [{$meshwrightRef: b}]}"), "istiod.a[0].$meshwrightRef", "reserved");
    assert_one_fault(with(r#"{a: "\0"}"#), "istiod.a", "NUL");
    assert_one_fault(with(r#"{"\0": a}"#), r"istiod.\0", "NUL");
    assert_one_fault(with("text"), "istiod", "must be a map");
}

#[test]
fn anchors_and_merge_keys_are_resolved() {
    let spec = raw_spec(&cluster(
        "managedNodeGroups: {a: &a {instanceTypes: [m5.large], size: {min: 1, max: 2}, capacity: spot}, \
         b: {capacity: onDemand, <<: [{instanceTypes: [t3.small]}, *a]}, c: *a}",
    ));
    let groups = &spec["eks"]["managedNodeGroups"];
    assert_eq!(
        groups["b"],
        json!({"instanceTypes": ["t3.small"], "size": {"min": 1, "max": 2}, "capacity": "onDemand"})
    );
    assert_eq!(groups["c"], groups["a"]);
}

#[test]
fn unreadable_input_names_its_cause() {
    assert_one_fault(EXAMPLE.replace('\n', ""), "", "--data-binary");
    assert_one_fault(cluster("").replace('\n', ""), "", "--data-binary");
    assert_one_fault(cluster("region: us-east-1"), "spec.eks.region", "duplicate key");
    assert_one_fault(cluster("").replace("shop", "{{ name }}"), "", "placeholder");
    assert_one_fault(cluster("").replace("shop", "!Ref Name"), "", "tags");
    assert_one_fault(format!("{}\0{}", cluster(""), cluster("")), "", "NUL");
    assert_one_fault(cluster_with(r#"version: '1.35', cloudName: "a\0""#, ""), "cloudName", "NUL");
    assert_one_fault(r#"{"kind": "Cluster""#, "", "not valid YAML or JSON");
    assert_one_fault("a: &a [*a]\nb: c\n", "", "its own anchor");
    assert_one_fault("cluster.yaml", "", "must be a map");
    assert_one_fault(EXAMPLE.replace("---\n", ""), "apiVersion", "--- missing");
}

#[test]
fn what_pasting_brings_along_is_named() {
    assert_one_fault(format!("```yaml\n{}```\n", cluster("")), "", "line 1 is a Markdown code fence");
    assert_one_fault(cluster("").replace("apiVersion: ", "apiVersion:\u{A0}"), "", "line 1 has a no-break space");
    assert_one_fault(cluster("").replace("Cluster", "\u{FF23}luster"), "kind", "U+FF23");
    assert_one_fault(cluster("\u{200B}addons: {}"), "addons", "U+200B");
}

#[test]
fn limits_are_enforced() {
    let nested = |depth: usize| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let values = |value: &str| mesh(&format!("members: {{shop: }}, values: {{base: {{a: {value}}}}}"));
    accepted(values(&nested(limits::NESTING - 4)));
    assert_one_fault(values(&nested(limits::NESTING - 3)), "", "nested");
    assert_one_fault(values(&format!("[&a {}, [[[[[[[[[[*a]]]]]]]]]]]", nested(20))), "", "nested");
    assert_one_fault(nested(100_000), "", "nested");
    assert_one_fault("- ".repeat(100_000), "", "nested");

    let doubling: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_one_fault(format!("a0: &a0 x\n{doubling}"), "", "too large");
    assert_one_fault(format!("a: &a {}\nb: [{}]\n", "x".repeat(100_000), "*a, ".repeat(50)), "", "too large");
    assert_one_fault(json!({"k".repeat(2000): 1}).to_string(), "", "key is longer");

    let many = |count: usize| (0..count).map(|n| cluster("").replace("shop", &format!("c{n}")) + "---\n");
    assert_eq!(accepted(many(limits::DOCUMENTS).collect::<String>()).len(), limits::DOCUMENTS);
    assert_one_fault(many(limits::DOCUMENTS + 1).collect::<String>(), "", "more than 100 documents");

    let found = faults(cluster(&(0..2000).map(|n| format!("x{n}: 1, ")).collect::<String>()));
    assert_eq!(found.len(), limits::FAULTS + 1);
    assert!(found[limits::FAULTS].message.contains("more errors"));
}
