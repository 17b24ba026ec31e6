//! Our lines in EKS's `aws-auth` ConfigMap. EKS and people write there too, and their lines are never changed.

use std::collections::{BTreeMap, BTreeSet};

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::rule::Rule;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits, rule};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Observed, ProviderError, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::ObjectRef;
use crate::access::unless_gone;
use crate::connection::{Connection, collection};

const NAMESPACE: &str = "kube-system";
const NAME: &str = "aws-auth";
const SECTIONS: [&str; 3] = ["mapRoles", "mapUsers", "mapAccounts"];

#[derive(Debug, Serialize, Deserialize)]
pub struct AwsAuth {
    pub cluster: Input<ClusterAccess>,
    /// By ARN. A role's has no path, or it would match nobody.
    pub principals: BTreeMap<String, KubernetesUser>,
    pub accounts: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct KubernetesUser {
    pub username: String,
    pub groups: Vec<String>,
}

/// Lines by the ARN or the account that they are about.
type Lines = BTreeMap<String, Value>;

/// What the lines that we wrote are about. It is stored before they are written.
type Claimed = BTreeSet<String>;

impl AwsAuth {
    pub const ID: &str = "kube-system/aws-auth";

    fn wanted(&self, cx: &Context) -> Lines {
        if cx.purpose == Purpose::Remove {
            return Lines::new();
        }
        let principals = self.principals.iter().map(|(arn, user)| {
            let field = if section_of(arn) == "mapRoles" { "rolearn" } else { "userarn" };
            (arn.clone(), json!({ field: arn, "username": user.username, "groups": user.groups }))
        });
        principals.chain(self.accounts.iter().map(|account| (account.clone(), json!(account)))).collect()
    }

    async fn read(api: &Connection) -> Result<Option<Value>> {
        api.get(&ObjectRef::new("v1", "ConfigMap", NAMESPACE, NAME)).await
    }

    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let live = Self::read(&Connection::to(cx, &self.cluster).await?).await?.unwrap_or_default();
        let differences = compare(&live, &self.wanted(cx), &cx.memo().unwrap_or_default())?;
        if cx.purpose == Purpose::Remove && differences.is_empty() {
            return Ok(Observed::Absent);
        }
        Ok(Observed::ready(Self::ID, ()).with_differences(differences))
    }

    async fn write(&self, cx: &Context) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        let (live, wanted) = (Self::read(&api).await?, self.wanted(cx));
        let mut claimed: Claimed = cx.memo().unwrap_or_default();
        let data = merge(live.as_ref().unwrap_or(&Value::Null), &wanted, &mut claimed)?;
        cx.remember(&claimed).await?;
        if let Some(live) = live {
            api.amend(&live, json!({ "data": data })).await?;
        } else {
            let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": NAME }, "data": data });
            api.post(&collection("v1", Some(NAMESPACE), "configmaps"), &map).await?;
        }
        claimed.retain(|subject| wanted.contains_key(subject));
        cx.remember(claimed).await
    }
}

impl ResourceKind for AwsAuth {
    const TRAITS: Traits = Traits::new("kube/aws-auth", Role::Patch)
        .identity(&["cluster"])
        .rules(&[
            Rule::rolling("principals", rule::reduced, "some principals may lose their access to the cluster"),
            Rule::rolling("accounts", rule::reduced, "some principals may lose their access to the cluster"),
        ])
        .impact(Impact::Rolling, Impact::Rolling)
        .on_removal("its principals lose their access to the cluster");
    type Outputs = ();
}

impl Resource for AwsAuth {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        if cx.is_deleting_object() {
            // It goes with the cluster, whose API need not answer for that.
            return Ok(Observed::Absent);
        }
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }

    async fn update(&self, cx: &Context, _id: &str, _differences: &[Difference]) -> Result<()> {
        self.write(cx).await
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        self.write(cx).await
    }
}

fn section_of(subject: &str) -> &'static str {
    match subject {
        _ if subject.contains(":role/") => "mapRoles",
        _ if subject.starts_with("arn:") => "mapUsers",
        _ => "mapAccounts",
    }
}

fn subject_of(line: &Value) -> String {
    let subject = line.get("rolearn").or(line.get("userarn")).unwrap_or(line);
    subject.as_str().map_or_else(|| subject.to_string(), str::to_owned)
}

/// A section that cannot be read cannot be merged, and overwriting it could lock people or nodes out.
fn section(live: &Value, name: &str) -> Result<Vec<Value>> {
    let Some(text) = live["data"][name].as_str().filter(|text| !text.trim().is_empty()) else { return Ok(Vec::new()) };
    let lines: Option<Vec<Value>> = serde_saphyr::from_str(text).map_err(|_| {
        ProviderError::blocked(
            "UnreadableAwsAuth",
            format!(
                "{name} of the aws-auth ConfigMap is not a YAML list; fix it with `kubectl edit configmap aws-auth \
                 --namespace kube-system`, then retry"
            ),
        )
    })?;
    // An account's id is often written without quotes.
    let as_text = |line: Value| line.as_u64().map_or(line, |account| json!(format!("{account:012}")));
    Ok(lines.into_iter().flatten().map(as_text).collect())
}

/// A line with only the fields that we write, and its other fields.
fn split(mut line: Value) -> (Value, Map<String, Value>) {
    let Value::Object(fields) = &mut line else { return (line, Map::new()) };
    let is_known = |(name, _): &(String, Value)| matches!(name.as_str(), "rolearn" | "userarn" | "username" | "groups");
    let (known, others): (Map<_, _>, Map<_, _>) = std::mem::take(fields).into_iter().partition(is_known);
    (known.into(), others)
}

fn compare(live: &Value, wanted: &Lines, claimed: &Claimed) -> Result<Vec<Difference>> {
    let mut actual = Lines::new();
    for name in SECTIONS {
        actual.extend(section(live, name)?.into_iter().map(|line| (subject_of(&line), split(line).0)));
    }
    let subjects: BTreeSet<_> = wanted.keys().chain(claimed).collect();
    Ok(subjects.into_iter().filter_map(|it| Difference::between(it, wanted.get(it), actual.get(it))).collect())
}

/// The sections that have to change, with their new text.
fn merge(live: &Value, wanted: &Lines, claimed: &mut Claimed) -> Result<BTreeMap<&'static str, String>> {
    let differences = compare(live, wanted, claimed)?;
    let mut data = BTreeMap::new();
    for name in SECTIONS {
        let before = section(live, name)?;
        let mut lines = before.clone();
        for Difference { field, wanted, actual } in differences.iter().filter(|it| section_of(&it.field) == name) {
            if claimed.insert(field.clone()) && !actual.is_null() {
                let message = format!(
                    "the aws-auth ConfigMap already has a different entry for {field}; remove that entry or make the \
                     spec match it, then retry"
                );
                return Err(ProviderError::blocked("AwsAuthConflict", message));
            }
            let mut line = wanted.clone();
            if let (Value::Object(fields), Some(old)) = (&mut line, lines.iter().find(|it| subject_of(it) == *field)) {
                fields.extend(split(old.clone()).1);
            }
            lines.retain(|line| subject_of(line) != *field);
            lines.extend(Some(line).filter(|line| !line.is_null()));
        }
        if lines != before {
            let text = serde_saphyr::to_string(&lines).map_err(|error| {
                ProviderError::internal(format!("cannot write {name} of the aws-auth ConfigMap: {error}"))
            })?;
            data.insert(name, text);
        }
    }
    Ok(data)
}

#[cfg(test)]
mod tests {
    use super::*;

    const THEIRS: &str = "arn:aws:iam::111122223333:role/theirs";
    const OURS: &str = "arn:aws:iam::111122223333:role/ours";

    fn live() -> Value {
        json!({ "data": { "mapRoles": format!("- rolearn: {THEIRS}\n  username: them\n"), "mapAccounts": "- 444455556666" } })
    }

    fn role(arn: &str) -> (String, Value) {
        (arn.to_owned(), json!({ "rolearn": arn, "username": "us" }))
    }

    #[test]
    fn our_lines_come_and_go_and_others_stay() {
        let (mut live, mut claimed) = (live(), Claimed::new());
        let before = section(&live, "mapRoles").unwrap();
        let wanted = Lines::from([role(OURS), ("444455556666".to_owned(), json!("444455556666"))]);
        for (wanted, count) in [(wanted, 2), (Lines::new(), 1)] {
            let data = merge(&live, &wanted, &mut claimed).unwrap();
            assert_eq!(data.keys().collect::<Vec<_>>(), [&"mapRoles"], "the account was there before us");
            live["data"]["mapRoles"] = json!(data["mapRoles"]);
            assert_eq!(section(&live, "mapRoles").unwrap().len(), count);
            assert_eq!(compare(&live, &wanted, &claimed).unwrap(), []);
        }
        assert_eq!(section(&live, "mapRoles").unwrap(), before);
    }

    #[test]
    fn an_unknown_field_in_our_line_is_no_difference_and_outlasts_a_change() {
        let line = format!("- rolearn: {OURS}\n  username: us\n  future: kept\n");
        let (live, mut claimed) = (json!({ "data": { "mapRoles": line } }), Claimed::from([OURS.to_owned()]));
        assert_eq!(compare(&live, &Lines::from([role(OURS)]), &claimed).unwrap(), []);
        let renamed = Lines::from([(OURS.to_owned(), json!({ "rolearn": OURS, "username": "new" }))]);
        let changed = json!({ "data": merge(&live, &renamed, &mut claimed).unwrap() });
        let expected = json!({ "rolearn": OURS, "username": "new", "future": "kept" });
        assert_eq!(section(&changed, "mapRoles").unwrap(), [expected]);
    }

    #[test]
    fn what_is_not_ours_is_never_overwritten() {
        let code = |live: Value| merge(&live, &Lines::from([role(THEIRS)]), &mut Claimed::new()).unwrap_err().code;
        assert_eq!(code(live()), "AwsAuthConflict");
        assert_eq!(code(json!({ "data": { "mapRoles": "rolearn: [" } })), "UnreadableAwsAuth");
    }
}
