//! The rules for Helm: where charts come from, and which of their values may be set.

use meshwright_kube::charts;
use meshwright_spec::{Values, secret_name};
use serde_json::Value;

use super::{Checker, Rule, fits, listed};

/// Beyond this many, refused values are reported as one.
const MOST_VALUES: usize = 1000;

impl Checker<'_> {
    /// Checks the repository that the chart would really come from.
    pub(super) fn repository(&mut self, path: &str, own: Option<&str>, upstream: &str) {
        let Some(allowed) = &self.rules.chart_repositories else { return };
        let used = charts::repository(own, upstream, self.settings);
        if !allowed.iter().any(|base| is_beneath(base, &used)) {
            let problem = format!("a chart would come from {used}; allowed: {}", listed(allowed));
            self.breach(Rule::ChartRepositories, path, problem).setting = Value::from(used);
        }
    }

    pub(super) fn values(&mut self, path: &str, values: &Values) {
        let (rule, allowed, problem) = match &self.rules.helm_values {
            Some(allowed) => {
                (Rule::HelmValues, allowed.as_slice(), format!("may not be set; allowed: {}", listed(allowed)))
            }
            None if self.rules.public_endpoints => return,
            None => {
                let problem = "a Helm value can ask for a public address, so it must be listed in helmValues";
                (Rule::PublicEndpoints, [].as_slice(), problem.to_owned())
            }
        };
        let mut refused = leaves(values);
        refused.retain(|(keys, _)| !allowed.iter().any(|pattern| covers(pattern, keys)));
        if refused.len() > MOST_VALUES {
            self.breach(rule, path, problem).setting = Value::Object(values.clone());
            return;
        }
        for (keys, value) in refused {
            self.breach(rule, format!("{path}.{}", keys.join(".").escape_debug()), &problem).setting = value.clone();
        }
    }
}

/// Each value that is set, with the keys that lead to it. A null counts: it removes all that the service set there.
pub(super) fn leaves(values: &Values) -> Vec<(Vec<&str>, &Value)> {
    let mut found = Vec::new();
    for (key, value) in values {
        match value {
            Value::Object(inner) if !inner.is_empty() && secret_name(value).is_none() => {
                found.extend(leaves(inner).into_iter().map(|(keys, leaf)| ([vec![key.as_str()], keys].concat(), leaf)))
            }
            _ => found.push((vec![key.as_str()], value)),
        }
    }
    found
}

fn covers(pattern: &str, keys: &[&str]) -> bool {
    pattern.split('.').enumerate().all(|(depth, part)| keys.get(depth).is_some_and(|key| fits(part, key)))
}

/// A path that could climb out again, plainly or encoded, is beneath nothing.
fn is_beneath(base: &str, address: &str) -> bool {
    address.strip_prefix(base.trim_end_matches('/')).is_some_and(|rest| {
        (rest.is_empty() || rest.starts_with('/')) && !rest.contains('%') && !rest.split('/').any(|part| part == "..")
    })
}
