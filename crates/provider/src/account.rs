//! Keeps work out of a cloud account that is not open to the object's team, or that is not the object's own.
//!
//! An account's name says only which credentials to use. In another AWS account, or in another cluster, all that an
//! object owns looks absent: a delete would forget it, and a repair would make it again. A Google project's id is the
//! same for every caller, so it needs no such check.

use meshwright_core::access::{AwsScope, ClusterAccess, Identity};
use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::Entry;
use meshwright_core::object::Object;
use meshwright_spec::{ClusterSpec, Platform, Spec};
use meshwright_store::{accounts, inventory};
use serde::Deserialize;
use serde_json::Value;

use crate::{Context, Observed, ProviderError, Purpose, Result, Services};

/// The code of a refusal to work in another AWS account.
const WRONG_ACCOUNT: &str = "WrongAccount";
/// The same for another external cluster.
pub const WRONG_CLUSTER: &str = "WrongCluster";
/// Where an external cluster's id is among its object's account ids.
pub const KUBERNETES: &str = "kubernetes";

/// Every action follows a look, so checking before each look covers all that a step does.
pub async fn admit(cx: &Context) -> Result<Expected> {
    require_open_to(&cx.services, cx.team(), &cx.entry().config)?;
    let expected = Expected::of_look(cx).await?;
    expected.require(&cx.services).await?;
    Ok(expected)
}

pub fn require_open_to(services: &Services, team: &str, settings: &Value) -> Result<()> {
    let closed = named_in(settings).find(|account| !services.settings.is_open(account, team));
    closed.map_or(Ok(()), |account| {
        Err(ProviderError::blocked(
            "AccountNotOpen",
            format!(
                "no account named {account} is open to the team {team}; add the team to the account's teams in the \
                 configuration file, then retry"
            ),
        ))
    })
}

fn fields(settings: &Value) -> impl Iterator<Item = &Value> {
    settings.as_object().into_iter().flat_map(|fields| fields.values())
}

/// The accounts that a resource's settings name, in its scope or in the way into a cluster.
fn named_in(settings: &Value) -> impl Iterator<Item = String> {
    let clusters = fields(settings).filter_map(|field| Identity::deserialize(field.get("identity")?).ok());
    let of_clusters = clusters.filter_map(|cluster| cluster.account().map(str::to_owned));
    of_clusters.chain(settings["scope"]["account"].as_str().map(str::to_owned))
}

fn aws_scope(settings: &Value) -> Option<AwsScope> {
    AwsScope::deserialize(&settings["scope"]).ok()
}

fn place(account: &str) -> String {
    format!("aws/{account}")
}

/// Where some work must take place.
#[derive(Default)]
pub struct Expected {
    /// Each with the id of its account.
    scopes: Vec<(AwsScope, String)>,
    external_clusters: Vec<ObjectUid>,
}

impl Expected {
    /// For a resource of `owner` with these settings.
    pub async fn of_resource(services: &Services, owner: ObjectUid, settings: &Value) -> Result<Self> {
        let (db, mut expected) = (services.store.pool(), Self::default());
        if let Some(scope) = aws_scope(settings) {
            expected.scopes.extend(accounts::pinned(db, owner, &place(&scope.account)).await?.map(|id| (scope, id)));
            return Ok(expected);
        }
        for field in Vec::from_iter(fields(settings)) {
            match ClusterAccess::deserialize(field).ok().map(|access| access.identity) {
                Some(Identity::Eks { scope, .. }) => {
                    let id = accounts::pinned_behind(db, owner, &place(&scope.account), field).await?;
                    expected.scopes.extend(id.map(|id| (scope, id)));
                }
                Some(Identity::External { cluster }) => expected.external_clusters.push(cluster),
                Some(Identity::Gke { .. }) | None => {}
            }
        }
        Ok(expected)
    }

    /// For the cluster `uid`, which need not be stored yet. An external one is identified by its stored kubeconfig.
    pub async fn of_cluster(services: &Services, uid: ObjectUid, spec: &ClusterSpec) -> Result<Self> {
        let mut expected = Self::default();
        match &spec.platform {
            Platform::Eks(eks) => {
                let id = accounts::pinned(services.store.pool(), uid, &place(&spec.account)).await?;
                let scope = AwsScope { account: spec.account.clone(), region: eks.region.clone() };
                expected.scopes.extend(id.map(|id| (scope, id)));
            }
            Platform::Gke(_) => {}
            Platform::External(_) => expected.external_clusters.push(uid),
        }
        Ok(expected)
    }

    /// For a look. The first one in an AWS account pins the object to it.
    async fn of_look(cx: &Context) -> Result<Self> {
        let settings = cx.entry().config.clone();
        let mut expected = Self::of_resource(&cx.services, cx.owner(), &settings).await?;
        if let Some(scope) = aws_scope(&settings).filter(|_| expected.scopes.is_empty() && !cx.is_trial()) {
            let id = Box::pin(pin(cx, &scope)).await?;
            expected.scopes.push((scope, id));
        }
        Ok(expected)
    }

    /// Fails if the credentials lead elsewhere. It calls a cloud only when they may have changed.
    pub async fn require(&self, services: &Services) -> Result<()> {
        for (scope, pinned) in &self.scopes {
            let actual = services.platforms.aws_account_id(services, scope).await?;
            if actual != *pinned {
                let message = format!(
                    "the cluster is in the AWS account {pinned}, but the service's credentials for the account named \
                     {} are now those of {actual}; give it credentials for {pinned} again, then retry",
                    scope.account
                );
                return Err(ProviderError::blocked(WRONG_ACCOUNT, message));
            }
        }
        for cluster in &self.external_clusters {
            services.platforms.require_same_external_cluster(services, *cluster).await?;
        }
        Ok(())
    }
}

/// Whether `failure` is a refusal by [`Expected::require`], as opposed to a failure to find out.
pub fn is_mismatch(failure: &ProviderError) -> bool {
    [WRONG_ACCOUNT, WRONG_CLUSTER].contains(&failure.code.as_str())
}

/// The id of the AWS account that holds the context's resource.
pub async fn aws_id(cx: &Context, scope: &AwsScope) -> Result<String> {
    let pinned = accounts::pinned(cx.services.store.pool(), cx.owner(), &place(&scope.account)).await?;
    pinned.ok_or_else(|| ProviderError::internal("no AWS account id is recorded for the object"))
}

/// An object that has made something already, without an ARN to tell where, is pinned only once that is found.
async fn pin(cx: &Context, scope: &AwsScope) -> Result<String> {
    let (db, place) = (cx.services.store.pool(), place(&scope.account));
    let actual = cx.services.platforms.aws_account_id(&cx.services, scope).await?;
    let inventory = inventory::load(db, cx.owner()).await?;
    // Another step may have pinned the object, and made something, in the meantime.
    if let Some(id) = accounts::pinned(db, cx.owner(), &place).await? {
        return Ok(id);
    }
    let was_made_here = |entry: &&Entry| {
        let is_here = aws_scope(&entry.config).is_some_and(|other| other.account == scope.account);
        is_here && entry.cloud_id.is_some() && entry.create_sent_at().is_some()
    };
    let made: Vec<&Entry> = inventory.live().filter(was_made_here).collect();
    if !made.is_empty() && !finds_any(cx, &made).await? {
        let ids: Vec<_> = made.iter().filter_map(|entry| entry.cloud_id.as_deref()).collect();
        let message = format!(
            "the AWS account {actual} has none of the cluster's resources ({}); give the service the credentials that \
             created them and retry or, if they are all gone, delete the cluster with orphan=true (--orphan)",
            ids.join(", ")
        );
        return Err(ProviderError::blocked(WRONG_ACCOUNT, message));
    }
    Ok(accounts::pin(db, cx.owner(), &place, &actual).await?)
}

async fn finds_any(cx: &Context, entries: &[&Entry]) -> Result<bool> {
    for &entry in entries {
        let owner = (cx.owner(), cx.object_name(), cx.team());
        let trial = Context::trial(&cx.services, owner, Purpose::Remove, entry.clone());
        if matches!(cx.services.catalog.driver(&entry.kind)?.observe(&trial).await?, Observed::Found(_)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Where `object` is, for its status. `None` for a mesh, and until that is known.
pub fn shown_id(object: &Object) -> Option<String> {
    let Spec::Cluster(spec) = object.typed_spec().ok()? else { return None };
    match spec.platform {
        Platform::Eks(_) => object.account_ids.get(&place(&spec.account)).cloned(),
        Platform::Gke(gke) => Some(gke.project),
        Platform::External(_) => object.account_ids.get(KUBERNETES).cloned(),
    }
}
