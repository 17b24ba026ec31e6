//! Tags that every AWS service that a cluster uses will take.

use std::collections::{BTreeMap, BTreeSet};

use crate::spec::check::Check;

/// AWS allows 50. The rest are left for the tags that mark ownership and that Kubernetes looks for.
const MOST: usize = 40;

const RESERVED_PREFIXES: [&str; 3] = ["aws:", "meshwright", "kubernetes.io/cluster/"];

const CHARACTERS: &str = "letters, digits, spaces and + - = . _ : / @";

pub fn check_tags(tags: &BTreeMap<String, String>, check: &Check<'_>) {
    check.require(tags.len() <= MOST, format!("has {} entries; at most {MOST} are allowed", tags.len()));
    let mut seen = BTreeSet::new();
    for (key, value) in tags {
        let (tag, lowercase) = (check.at(key), key.to_lowercase());
        if key.is_empty() || !is_portable(key, 128) {
            tag.fault(format!("the key must be 1 to 128 {CHARACTERS}"));
        } else if let Some(prefix) = RESERVED_PREFIXES.iter().find(|prefix| lowercase.starts_with(**prefix)) {
            tag.fault(format!("keys that start with {prefix} are reserved"));
        } else if !seen.insert(lowercase) {
            tag.fault("differs from another key only in case, which IAM refuses");
        }
        tag.require(is_portable(value, 256), format!("must be at most 256 {CHARACTERS}"));
    }
}

fn is_portable(text: &str, longest: usize) -> bool {
    text.chars().count() <= longest && text.chars().all(|c| c.is_alphanumeric() || " +-=._:/@".contains(c))
}
