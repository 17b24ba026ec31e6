//! Properties over generated input. The seed is fixed, so that a failure repeats.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

const FRAGMENTS: [&str; 26] = [
    "\n", "  ", "\t", ": ", "- ", "? ", ",", "[", "]", "{", "}", "\"", "'", "\\", "#", "&a ", "*a", "<<: ", "!!str ",
    "|", ">", "\n---\n", "\n...\n", "\n%", "é", "null",
];

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-9..70_000).prop_map(Value::from),
        select(&["no", "1.30", "007", "~", "", "<<", "a: b"][..]).prop_map(Value::from),
        "\\PC{0,12}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map("\\PC{0,6}", inner, 0..4).prop_map(|map| json!(map)),
        ]
    })
}

/// JSON pointers to all that `value` holds.
fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (format!("{prefix}/{key}"), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(n, child)| (format!("{prefix}/{n}"), child)).collect(),
        _ => Vec::new(),
    };
    children.into_iter().flat_map(|(pointer, child)| pointers(child, &pointer).into_iter().chain([pointer])).collect()
}

/// An input is refused with a reason, or reads the same when it is sent back.
fn assert_is_handled(input: &[u8]) {
    match parse(input, Expect::default()) {
        Ok(documents) => assert_eq!(accepted(documents.iter().map(stored).collect::<Value>().to_string()), documents),
        Err(invalid) => assert!(!invalid.faults.is_empty()),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_bytes_are_handled(bytes in vec(any::<u8>(), 0..64), fragments in vec(select(&FRAGMENTS[..]), 0..24)) {
        assert_is_handled(&bytes);
        assert_is_handled(fragments.concat().as_bytes());
    }

    #[test]
    fn a_damaged_file_is_handled(edits in vec((any::<Index>(), 0..4usize, select(&FRAGMENTS[..])), 1..4)) {
        let mut bytes = EXAMPLE.as_bytes().to_vec();
        for (place, removed, inserted) in edits {
            let start = place.index(bytes.len() - removed);
            bytes.splice(start..start + removed, inserted.bytes());
        }
        assert_is_handled(&bytes);
    }

    #[test]
    fn a_wrong_value_is_blamed_where_it_is(which in 0..2usize, place in any::<Index>(), value in any_json()) {
        let mut document = stored(&accepted(EXAMPLE)[which]);
        let pointer = place.get(&pointers(&document, "")).clone();
        *document.pointer_mut(&pointer).expect("the pointer was taken from the document") = value;
        if let Err(invalid) = parse(document.to_string().as_bytes(), Expect::default()) {
            // One bound of a size may be blamed for the other.
            let scope = pointer.split_inclusive("/size").next().unwrap_or_default();
            for fault in invalid.faults {
                let blamed = format!("/{}", fault.path.replace(['.', '['], "/").replace(']', ""));
                prop_assert!(blamed.starts_with(scope), "{pointer} led to {fault}");
            }
        }
    }

    #[test]
    fn a_document_round_trips(value in any_json(), note in "[^\\x00]{0,20}") {
        let sent = json!({
            "apiVersion": API_VERSION, "kind": "Mesh", "metadata": {"name": "a", "annotations": {"note": note}},
            "spec": {"version": "1.31.4", "members": {"a": {}}, "values": {"istiod": {"value": value}}},
        });
        let document = accepted(sent.to_string()).remove(0);
        prop_assert_eq!(&stored(&document), &sent);
        prop_assert_eq!(Spec::from_stored(Kind::Mesh, &document.raw_spec).ok(), Some(document.spec.clone()));
        prop_assert_eq!(merge_patch(&sent, b"{}", Expect::default()), Ok(crate::AnyDocument::Object(document)));
        let yaml = serde_saphyr::to_string(&sent).expect("JSON can be written as YAML");
        prop_assert_eq!(&stored(&accepted(&yaml)[0]), &sent, "{}", yaml);
    }
}
