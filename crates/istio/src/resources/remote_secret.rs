//! The kubeconfig with which one member's istiod reads another member, and the check that it works.

use base64::prelude::{BASE64_STANDARD, Engine};
use meshwright_core::access::ClusterAccess;
use meshwright_core::crypto::digest;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_kube::ObjectRef;
use meshwright_kube::access::{Reach, unless_gone};
use meshwright_kube::connection::{Connection, collection};
use meshwright_kube::object::{Fields, OWNER_LABEL, unavailable};
use meshwright_kube::unmark::unmark;
use meshwright_provider::secrets::HIDDEN;
use meshwright_provider::{Context, Health, Marks, Observed, ProviderError, Purpose, Resource, Result};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::discovery;
use super::discovery::Listing;
use super::istiod::Istiod;

const WATCHED_LABEL: &str = "istio/multiCluster";
const RESTART: &str = "istiod";

/// The memo of a change that istiod takes up only in a restart. It is stored before the change is made.
#[derive(Serialize, Deserialize)]
struct RestartDue {
    occasion: String,
}

/// The token passes from one cluster to the other, and is stored nowhere else.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RemoteSecret {
    /// The cluster of the istiod that reads.
    pub cluster: Input<ClusterAccess>,
    /// Istio's namespace in both clusters.
    pub namespace: String,
    /// The id in the mesh of the cluster that is read.
    pub member: String,
    pub source: Input<ClusterAccess>,
    /// Where istiod reaches the source, if not where this service does.
    pub server: Option<String>,
    /// A service account's token in the source. Naming another moves istiod to it while the first is still valid.
    pub token_secret: String,
}

impl RemoteSecret {
    fn target(&self) -> ObjectRef {
        ObjectRef::new("v1", "Secret", &self.namespace, &format!("istio-remote-secret-{}", self.member))
    }

    async fn token(&self, cx: &Context) -> Result<Observed<SecretString>> {
        let source = Connection::to(cx, &self.source).await?;
        let secret = source.get(&ObjectRef::new("v1", "Secret", &self.namespace, &self.token_secret)).await?;
        let token = secret.and_then(|secret| secret.decoded("token"));
        Ok(token.map_or(Observed::Absent, |token| Observed::ready(&self.token_secret, token.into())))
    }

    /// The Secret's one entry, in base64. `None` while the source has no token.
    async fn wanted(&self, cx: &Context) -> Result<Option<SecretString>> {
        let Observed::Found(found) = unless_gone(cx, &self.source, self.token(cx)).await? else { return Ok(None) };
        let Health::Ready(token) = found.health else { return Ok(None) };
        let mut kubeconfig =
            self.source.get()?.kubeconfig(&self.member, json!({ "token": token.expose_secret() }), None);
        if let Some(server) = &self.server {
            kubeconfig["clusters"][0]["cluster"]["server"] = json!(server);
        }
        Ok(Some(BASE64_STANDARD.encode(kubeconfig.to_string()).into()))
    }

    async fn contents(&self, cx: &Context) -> Result<Value> {
        let no_token =
            || ProviderError::wait(format!("waiting for {} to issue the token {}", self.member, self.token_secret));
        let kubeconfig = self.wanted(cx).await?.ok_or_else(no_token)?;
        cx.checkpoint().await?;
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": self.target().name,
                "labels": { WATCHED_LABEL: "true", OWNER_LABEL: cx.fingerprint() },
                "annotations": { "networking.istio.io/cluster": self.member },
            },
            "data": { &self.member: kubeconfig.expose_secret() },
        }))
    }

    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let target = self.target();
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get(&target).await? else {
            // The member's gateway goes next.
            if cx.purpose == Purpose::Remove
                && !cx.is_deleting_object()
                && discovery::is_still_in_use(cx, &self.cluster, &self.namespace, Listing::Clusters, &self.member).await
            {
                let waiting = format!("waiting for istiod to stop sending requests to {}", self.member);
                return Ok(Observed::found(target.to_string(), Health::Busy(waiting)));
            }
            return Ok(Observed::Absent);
        };
        if let Some(observed) = unavailable(cx, &live) {
            return Ok(observed);
        }
        let found = Observed::ready(target.to_string(), ());
        // The source may be dead, and that must not keep its secret here.
        if cx.purpose == Purpose::Remove {
            return Ok(found);
        }
        let is_current = self.wanted(cx).await?.is_some_and(|it| live["data"][&self.member] == it.expose_secret());
        let stale = Difference::between("kubeconfig", "current", HIDDEN).filter(|_| !is_current);
        let unwatched = Difference::between(format!("labels.{WATCHED_LABEL}"), "true", live.label(WATCHED_LABEL));
        let restart = cx.memo::<RestartDue>().and_then(|_| Difference::between(RESTART, "restarted", "not restarted"));
        Ok(found.with_differences([stale, unwatched, restart].into_iter().flatten()))
    }
}

impl ResourceKind for RemoteSecret {
    const TRAITS: Traits = Traits::new("istio/remote-secret", Role::Owned)
        .identity(&["cluster", "namespace", "member"])
        .harmless(&["source", "server", "tokenSecret"])
        .impact(Impact::None, Impact::Destructive)
        .on_removal("its istiod stops sending traffic to that member");
    type Outputs = ();
}

impl Resource for RemoteSecret {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let api = Connection::to(cx, &self.cluster).await?;
        api.post(&collection("v1", Some(&self.namespace), "secrets"), &self.contents(cx).await?).await?;
        Ok(Some(self.target().to_string()))
    }

    async fn update(&self, cx: &Context, _id: &str, differences: &[Difference]) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get_ours(cx, &self.target()).await? else { return Ok(()) };
        let istiod = Istiod::find(&api, &self.namespace).await?.filter(Istiod::mishandles_changed_secrets);
        if differences.iter().all(|difference| difference.field == RESTART) {
            if let Some((istiod, due)) = istiod.zip(cx.memo::<RestartDue>()) {
                istiod.restart(&api, &due.occasion).await?;
            }
            return cx.remember(()).await;
        }
        let contents = self.contents(cx).await?;
        if istiod.is_some() {
            let version = format!("{}/{}", self.member, live.text("/metadata/resourceVersion"));
            cx.remember(RestartDue { occasion: digest(version) }).await?;
        }
        api.amend(&live, contents).await
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        Connection::to(cx, &self.cluster).await?.delete_ours(cx, &self.target()).await
    }

    async fn unmark(&self, cx: &Context, _id: &str) -> Result<()> {
        unmark(cx, &self.cluster, &self.target()).await
    }
}

/// Logs in to the source with the token that the installed Secret holds, and reads what istiod reads.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RemoteSecretCheck(pub RemoteSecret);

impl RemoteSecretCheck {
    /// Why istiod could not use the Secret, if it could not.
    async fn flaw(&self, cx: &Context) -> Result<Option<String>> {
        let Self(secret) = self;
        let live = Connection::to(cx, &secret.cluster).await?.get(&secret.target()).await?;
        let kubeconfig = live.and_then(|live| serde_json::from_str::<Value>(&live.decoded(&secret.member)?).ok());
        let token = kubeconfig.as_ref().map(|it| it.text("/users/0/user/token")).filter(|token| !token.is_empty());
        let Some(token) = token else { return Ok(Some("it holds no token".to_owned())) };

        // The address is the one that we know, whatever someone may have written into the Secret.
        let source = Connection::with_token(&cx.services, secret.source.get()?, token.into()).await?;
        for (version, plural) in [("v1", "services"), ("v1", "pods"), ("discovery.k8s.io/v1", "endpointslices")] {
            match source.list_metadata(&collection(version, None, plural), &[("limit", "1")]).await {
                Ok(_) => {}
                Err(failure) if matches!(failure.code.as_str(), "Unauthorized" | "Forbidden") => {
                    return Ok(Some(failure.message));
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(None)
    }

    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let member = &self.0.member;
        let health = match self.flaw(cx).await? {
            Some(flaw) => Health::Starting(format!("waiting for {member} to accept its remote secret: {flaw}")),
            None => {
                cx.note(format!("its token reads the Services, pods and endpoints of {member}"));
                Health::Ready(())
            }
        };
        Ok(Observed::found(member, health))
    }
}

impl ResourceKind for RemoteSecretCheck {
    const TRAITS: Traits = Traits::new("istio/remote-secret-check", Role::Check);
    type Outputs = ();
}

impl Resource for RemoteSecretCheck {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        unless_gone(cx, &self.0.cluster, self.look(cx)).await
    }
}
