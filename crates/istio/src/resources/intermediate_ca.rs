//! The Secret `cacerts`, from which one istiod signs. Without it, istiod silently makes a root of its own.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::rule::Rule;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits, rule};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_kube::ObjectRef;
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::{Connection, collection};
use meshwright_kube::helm::History;
use meshwright_kube::object::{Fields, OWNER_LABEL, unavailable};
use meshwright_kube::unmark::unmark;
use meshwright_provider::{
    Context, Health, Marks, Monitor, NextCheck, Observed, ProviderError, Purpose, Resource, Result, SecretHandle,
};
use meshwright_spec::HumanDuration;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::certificates::{Authority, expiry};
use super::live_roots::LiveRoots;
use super::wrong_root::Remedy;
use super::{istiod, live_roots, renewal};

pub(super) const SECRET: &str = "cacerts";
const CERTIFICATE: &str = "certificate";
/// By how much two readings of the clock may disagree.
const TOLERANCE: TimeDelta = TimeDelta::minutes(1);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IntermediateCa {
    pub cluster: Input<ClusterAccess>,
    pub namespace: String,
    /// The cluster's name in the mesh.
    pub member: String,
    /// In PEM, from the certificate that signs the intermediate up to its root.
    pub issuer_chain: Input<String>,
    pub issuer_secret: Input<SecretHandle>,
    /// In PEM: the issuer's root, and any other that proxies are to trust beside it.
    pub trusted_roots: Input<String>,
    pub lifetime: HumanDuration,
}

outputs! {
    pub struct IntermediateCaOutputs {
        expires_at: DateTime<Utc>,
        /// None if it lasts as long as its issuer, so that a new one would gain nothing.
        renew_at: Option<DateTime<Utc>>,
    }
}

impl IntermediateCaOutputs {
    /// For an intermediate under `chain`. It is due with a third of its lifetime left.
    pub(super) fn of(expires_at: DateTime<Utc>, chain: &str, lifetime: Duration) -> Self {
        Self { expires_at, renew_at: (expiry(chain) > Some(expires_at)).then(|| expires_at - lifetime / 3) }
    }
}

impl IntermediateCa {
    /// An intermediate with only this much left should have been renewed by now.
    pub fn overdue_margin(lifetime: Duration) -> Duration {
        lifetime / 6
    }

    fn id(&self) -> String {
        format!("{}/{SECRET}", self.namespace)
    }

    pub(super) fn target(&self) -> ObjectRef {
        ObjectRef::new("v1", "Secret", &self.namespace, SECRET)
    }

    async fn look(&self, cx: &Context) -> Result<Observed<IntermediateCaOutputs>> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get(&self.target()).await? else { return Ok(Observed::Absent) };
        if self.has_replaced_ours(cx, &api, &live).await? {
            let replaced = Observed::found(self.id(), Health::Starting("the intermediate CA was replaced".to_owned()));
            return Ok(replaced.with_differences(Difference::between(CERTIFICATE, "valid", "replaced by another")));
        }
        if let Some(observed) = unavailable(cx, &live) {
            return Ok(observed);
        }
        let (chain, roots, lifetime) = (self.issuer_chain.get()?, self.trusted_roots.get()?, self.lifetime.0);
        let checked = soundness(&live, chain, roots, lifetime, cx.now());
        let mut due_by = cx.now();
        if let (Ok(dates), Purpose::Inspect) = (&checked, cx.purpose) {
            renewal::correct_dates(cx, dates).await?;
            // A renewal that has only just fallen due is the monitor's work, and no drift.
            due_by -= Self::overdue_margin(lifetime);
        }
        let is_due = checked.as_ref().is_ok_and(|dates| dates.renew_at.is_some_and(|at| at <= due_by));
        Ok(match if is_due { Err("close to its expiry") } else { checked } {
            Ok(outputs) => {
                let remedies = remedies(cx, &api, &live).await?;
                Observed::ready(self.id(), outputs).with_differences(remedies.iter().filter_map(Remedy::difference))
            }
            Err(flaw) => Observed::found(self.id(), Health::Starting(format!("the intermediate CA is {flaw}")))
                .with_differences(Difference::between(CERTIFICATE, "valid", flaw)),
        })
    }

    /// Whether someone has put a plain Secret in the place of ours, under the istiod that we installed.
    /// One that another mesh or cert-manager looks after is left alone.
    async fn has_replaced_ours(&self, cx: &Context, api: &Connection, live: &Value) -> Result<bool> {
        let is_plain = live.label(OWNER_LABEL).is_none() && live["type"] == "Opaque" && !live.is_terminating();
        let is_plain = is_plain && live.items("/metadata/ownerReferences").is_empty();
        if !is_plain || !has_been_ready(cx) || cx.purpose == Purpose::Remove {
            return Ok(false);
        }
        Ok(History::read(api, &self.namespace, istiod::NAME).await?.is_some_and(|release| release.has_an_owner()))
    }

    /// The data of a Secret with a new key, which exists nowhere else.
    async fn issue(&self, cx: &Context) -> Result<Value> {
        let stored = cx.secret(self.issuer_secret.get()?).await?;
        let root =
            Authority::from_secret(&stored.ok_or_else(|| ProviderError::internal("the root CA's key is missing"))?)?;
        let intermediate = self.sign(&root, cx.now(), self.lifetime.0)?;
        renewal::wake(cx).await?;
        Ok(files(&intermediate, &root.certificate, self.trusted_roots.get()?))
    }

    pub(super) fn sign(&self, root: &Authority, now: DateTime<Utc>, lifetime: Duration) -> Result<Authority> {
        let (name, dns_name) = (intermediate_name(&self.member), format!("istiod.{}.svc", self.namespace));
        root.intermediate(&name, &dns_name, now, now + lifetime)
    }
}

/// It is how an intermediate that the service issued is known in a member, so it never changes.
pub(super) fn intermediate_name(member: &str) -> String {
    format!("Intermediate CA of {member}")
}

/// Has a merge patch of `data` keep the entries of `live` under names that istiod does not read.
fn keep_entries(live: &Value, data: &mut Value) {
    const KEPT: &str = "replaced-";
    let entries = || live["data"].as_object().into_iter().flatten();
    let is_free = |prefix: &String| entries().all(|(name, _)| live["data"].get(format!("{prefix}{name}")).is_none());
    let numbered = (2..).map(|count| format!("{KEPT}{count}-"));
    let prefix = std::iter::once(KEPT.to_owned()).chain(numbered).find(is_free).unwrap_or_default();
    for (name, value) in entries().filter(|(name, _)| !name.starts_with(KEPT)) {
        data[format!("{prefix}{name}")] = value.clone();
        if data.get(name).is_none() {
            data[name] = Value::Null;
        }
    }
}

fn has_been_ready(cx: &Context) -> bool {
    cx.entry().outputs().is_some()
}

async fn remedies(cx: &Context, api: &Connection, live: &Value) -> Result<Vec<Remedy>> {
    // A change of root cuts workloads off from each other, so no job makes one unless it is repairing drift.
    let is_asked_for = match cx.purpose {
        Purpose::Inspect => true,
        Purpose::Converge => cx.entry().drift.is_some(),
        Purpose::Remove => false,
    };
    if is_asked_for { Remedy::due(api, live).await } else { Ok(Vec::new()) }
}

fn files(intermediate: &Authority, chain: &str, roots: &str) -> Value {
    let mut files = signer_files(intermediate, chain);
    files["root-cert.pem"] = BASE64_STANDARD.encode(roots).into();
    files
}

/// Those that a renewal changes.
pub(super) fn signer_files(intermediate: &Authority, chain: &str) -> Value {
    json!({
        "ca-cert.pem": BASE64_STANDARD.encode(&intermediate.certificate),
        "ca-key.pem": BASE64_STANDARD.encode(intermediate.key.expose_secret()),
        "cert-chain.pem": BASE64_STANDARD.encode(format!("{}{chain}", intermediate.certificate)),
    })
}

/// When the intermediate in `secret` expires, or why it must be issued again.
fn soundness(
    secret: &Value,
    chain: &str,
    roots: &str,
    lifetime: Duration,
    now: DateTime<Utc>,
) -> Result<IntermediateCaOutputs, &'static str> {
    let (certificate, key) = secret.decoded("ca-cert.pem").zip(secret.decoded("ca-key.pem")).ok_or("incomplete")?;
    let intermediate = Authority { certificate, key: key.into() };
    if !intermediate.descends_from(chain) {
        return Err("not from the mesh's root");
    }
    let expected = files(&intermediate, chain, roots);
    if ["root-cert.pem", "cert-chain.pem"].iter().any(|name| secret["data"][name] != expected[name]) {
        return Err("bundled with another chain");
    }
    let expires_at = expiry(&intermediate.certificate).ok_or("unreadable")?;
    if expires_at > now + lifetime + TOLERANCE {
        return Err("valid for longer than the spec allows");
    }
    Ok(IntermediateCaOutputs::of(expires_at, chain, lifetime))
}

impl ResourceKind for IntermediateCa {
    const TRAITS: Traits = Traits::new("istio/intermediate-ca", Role::Owned)
        .identity(&["cluster", "namespace"])
        .volatile(&["expiresAt", "renewAt"])
        .harmless(&["member", "issuerSecret", "lifetime"])
        .rules(&[
            Rule::rolling("issuerChain", rule::changed, "workloads get their certificates from another CA"),
            Rule::rolling("trustedRoots", rule::changed, "workloads trust other roots"),
        ])
        .impact(Impact::Rolling, Impact::Rolling)
        .on_removal("istiod can no longer sign under the root of the mesh");
    type Outputs = IntermediateCaOutputs;
}

impl Resource for IntermediateCa {
    const MARKS: Marks = Marks::Removable;
    const IS_MONITORED: bool = true;

    async fn observe(&self, cx: &Context) -> Result<Observed<IntermediateCaOutputs>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let roots = self.trusted_roots.get()?;
        LiveRoots::load(cx, &self.namespace, roots).await?.require_none_ahead(self.cluster.get()?).await?;
        let (labels, annotations) = (json!({ OWNER_LABEL: cx.fingerprint() }), live_roots::annotations(roots));
        let metadata = json!({ "name": SECRET, "labels": labels, "annotations": annotations });
        let data = self.issue(cx).await?;
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data });
        let api = Connection::to(cx, &self.cluster).await?;
        cx.checkpoint().await?;
        api.post(&collection("v1", Some(&self.namespace), "secrets"), &secret).await?;
        Ok(Some(self.id()))
    }

    async fn update(&self, cx: &Context, _id: &str, differences: &[Difference]) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get(&self.target()).await? else { return Ok(()) };
        if differences.iter().all(|difference| difference.field != CERTIFICATE) {
            let Some(remedy) = remedies(cx, &api, &live).await?.into_iter().next() else { return Ok(()) };
            cx.checkpoint().await?;
            return remedy.apply(&api).await;
        }
        if !live.is_ours(cx) && !self.has_replaced_ours(cx, &api, &live).await? {
            return Ok(());
        }
        let roots = self.trusted_roots.get()?;
        let in_use = LiveRoots::load(cx, &self.namespace, roots).await?;
        in_use.require_none_ahead(self.cluster.get()?).await?;
        let mut data = self.issue(cx).await?;
        // Its key may exist nowhere else.
        if !in_use.can_reissue(&live, &self.member) {
            keep_entries(&live, &mut data);
        }
        let (labels, annotations) = (json!({ OWNER_LABEL: cx.fingerprint() }), live_roots::amended_annotations(roots));
        cx.checkpoint().await?;
        api.amend(&live, json!({ "metadata": { "labels": labels, "annotations": annotations }, "data": data })).await
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        Connection::to(cx, &self.cluster).await?.delete_ours(cx, &self.target()).await
    }

    fn time_at_rest(monitor: &Monitor) -> Option<Duration> {
        renewal::time_at_rest(monitor)
    }

    async fn monitor(&self, monitor: &Monitor, _memo: &mut Value) -> Result<NextCheck> {
        self.keep_renewed(monitor).await
    }

    async fn unmark(&self, cx: &Context, _id: &str) -> Result<()> {
        unmark(cx, &self.cluster, &self.target()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_replacement_keeps_what_the_first_kept() {
        let mut live = json!({ "data": { "ca-key.pem": "first", "tls.key": "other" } });
        for key in ["second", "third"] {
            let mut data = json!({ "ca-key.pem": key });
            keep_entries(&live, &mut data);
            json_patch::merge(&mut live["data"], &data);
        }
        let expected = json!({
            "ca-key.pem": "third",
            "replaced-ca-key.pem": "first",
            "replaced-tls.key": "other",
            "replaced-2-ca-key.pem": "second",
        });
        assert_eq!(live["data"], expected);
    }

    #[test]
    fn a_damaged_intermediate_is_issued_again() {
        let now = Utc::now();
        let root = Authority::root("cluster.local", "Root CA", now).unwrap();
        let lifetime = Duration::from_hours(30 * 24);
        let intermediate =
            root.intermediate("Intermediate CA", "istiod.istio-system.svc", now, now + lifetime).unwrap();
        let expires_at = intermediate.expires_at().unwrap();
        let root = &root.certificate;
        let mut secret = json!({ "data": files(&intermediate, root, root) });
        let due = expires_at - TimeDelta::days(10);
        let sound = IntermediateCaOutputs { expires_at, renew_at: Some(due) };
        assert_eq!(soundness(&secret, root, root, lifetime, now), Ok(sound));
        assert_eq!(soundness(&secret, root, root, lifetime / 2, now), Err("valid for longer than the spec allows"));
        let both = format!("{root}{}", Authority::root("cluster.local", "Next", now).unwrap().certificate);
        assert_eq!(soundness(&secret, root, &both, lifetime, now), Err("bundled with another chain"));
        secret["data"]["cert-chain.pem"] = secret["data"]["ca-cert.pem"].clone();
        assert_eq!(soundness(&secret, root, root, lifetime, now), Err("bundled with another chain"));
        secret["data"]["ca-key.pem"] = Value::Null;
        assert_eq!(soundness(&secret, root, root, lifetime, now), Err("incomplete"));
    }
}
