//! What ties a cluster to its load balancers, noted while it can still be seen.
//!
//! It depends on the node pools, so a delete comes here before the nodes go. It changes nothing, and it needs no
//! answer from the API server, which may never be within the service's reach.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use meshwright_core::access::{ClusterAccess, Identity};
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_kube::{Connection, Fields};
use meshwright_provider::{Context, Observed, ProviderError, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::marks;
use super::parts::{CERTIFICATES, ENDPOINT_GROUPS, INSTANCE_GROUPS, Part, Parts, TARGET_POOLS};
use crate::clients::ScopeApi;
use crate::rest::{Rest, list, path_of, text};
use crate::{Scope, gke};

const SYSTEM_NAMESPACE: &str = "/api/v1/namespaces/kube-system";
const MANAGED_CERTIFICATES: &str = "/apis/networking.gke.io/v1/managedcertificates";

#[derive(Debug, Serialize, Deserialize)]
pub struct ClusterTraces {
    pub cluster: Input<ClusterAccess>,
}

/// The memo. It is by GKE's id, as a repair may have made the cluster again.
pub(super) type TracesById = BTreeMap<String, Traces>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Traces {
    /// That of `kube-system`.
    pub uid: Option<String>,
    pub marks: BTreeSet<String>,
    /// The paths of those that its `ManagedCertificate`s had when it last answered.
    pub certificates: BTreeSet<String>,
    /// The marks of its Services of type `LoadBalancer` at that time.
    pub services: BTreeSet<String>,
    /// The marks of what holds only other machines than its own.
    pub strangers: BTreeSet<String>,
}

impl ResourceKind for ClusterTraces {
    const TRAITS: Traits = Traits::new("gcp/cluster-traces", Role::Patch).harmless(&["cluster"]);
    type Outputs = ();
}

impl Resource for ClusterTraces {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        let access = self.cluster.get()?;
        let Identity::Gke { scope, name, id } = &access.identity else {
            return Err(ProviderError::internal("the cluster is not in GKE"));
        };
        let mut memo: TracesById = cx.memo().unwrap_or_default();
        let before = memo.get(id).cloned().unwrap_or_default();
        let mut traces = before.clone();

        let observed = if cx.purpose == Purpose::Remove {
            let cluster = gke::get_cluster(&scope.api(cx).await?, name).await?;
            let Some(cluster) = cluster.filter(|cluster| cluster.id == *id) else { return Ok(Observed::Absent) };
            if let Err(silence) = traces.ask(cx, access, scope).await
                && before.uid.is_some()
                && cx.waited() < cx.services.settings.settle_time
            {
                return Err(silence.into_wait());
            }
            let groups = cluster.node_pools.iter().flat_map(|pool| &pool.instance_group_urls);
            traces.follow_nodes(cx, scope, groups.map(|link| path_of(link)).collect()).await?;
            Observed::Absent
        } else {
            if let Err(silence) = traces.ask(cx, access, scope).await {
                tracing::debug!(%silence, "cannot read the ids of the cluster's controllers");
            }
            Observed::ready(name, ())
        };
        if traces != before {
            memo.insert(id.clone(), traces);
            cx.remember(memo).await?;
        }
        Ok(observed)
    }
}

impl Traces {
    async fn ask(&mut self, cx: &Context, access: &ClusterAccess, scope: &Scope) -> Result<()> {
        let api = Connection::open(&cx.services, access).await?;
        if let Some(namespace) = api.read(SYSTEM_NAMESPACE).await? {
            let uid = namespace.text("/metadata/uid");
            self.marks.insert(marks::of_cluster_uid(uid));
            self.uid = Some(uid.to_owned());
        }
        let ids = api.read(&format!("{SYSTEM_NAMESPACE}/configmaps/ingress-uid")).await?.unwrap_or_default();
        self.marks.extend(marks::of_ingress_uid(ids.text("/data/uid")).map(str::to_owned));

        let certificates = api.read(MANAGED_CERTIFICATES).await?.unwrap_or_default();
        let names = certificates.items("/items").iter().map(|it| it.text("/status/certificateName"));
        let path = |name| format!("projects/{}/global/{CERTIFICATES}/{name}", scope.project);
        self.certificates = names.filter(|name| marks::is_managed_certificate(name)).map(path).collect();

        let services = api.list_metadata("/api/v1/services", &[("fieldSelector", "spec.type=LoadBalancer")]).await?;
        self.services = services.iter().map(|service| marks::of_service_uid(service.text("/metadata/uid"))).collect();
        Ok(())
    }

    /// A controller's target pool or group that holds one of the cluster's machines is the cluster's.
    async fn follow_nodes(&mut self, cx: &Context, scope: &Scope, managers: Vec<&str>) -> Result<()> {
        let rest = Rest::open(&cx.services, scope).await?;
        let holders = Parts::list(&rest, scope, |it| [TARGET_POOLS, ENDPOINT_GROUPS, INSTANCE_GROUPS].contains(&it));
        let holders = holders.await?;
        if holders.iter().all(|holder| holder.marks.is_empty()) {
            return Ok(());
        }
        let managers = try_join_all(managers.into_iter().map(|path| rest.get(path))).await?;
        let knows_all_nodes = managers.iter().all(Option::is_some);
        let stems: BTreeSet<_> = managers.iter().flatten().map(|manager| text(manager, "baseInstanceName")).collect();
        let is_node = |machine: &String| machine.rsplit_once('-').is_some_and(|(stem, _)| stems.contains(stem));

        // One group speaks for all with its marks, so another cluster in the project costs few calls.
        let mut classified = BTreeSet::new();
        for holder in holders.iter().filter(|holder| !holder.marks.is_empty()) {
            let is_described = self.uid.is_some() && holder.cluster_uid().is_some();
            if is_described || classified.contains(&holder.marks) {
                continue;
            }
            let machines = machines_of(&rest, holder).await?;
            if machines.is_empty() {
                continue;
            }
            classified.insert(&holder.marks);
            if machines.iter().any(is_node) {
                self.marks.extend(holder.marks.iter().cloned());
                self.uid = self.uid.take().or(holder.cluster_uid().map(str::to_owned));
            } else if knows_all_nodes {
                self.strangers.extend(holder.marks.iter().cloned());
            }
        }
        Ok(())
    }
}

/// The names of some of them, which is enough to tell whose they are.
async fn machines_of(rest: &Rest<'_>, holder: &Part) -> Result<Vec<String>> {
    let name = |link: &Value| link.as_str()?.rsplit('/').next().map(str::to_owned);
    let (method, field) = match holder.collection() {
        TARGET_POOLS => return Ok(list(&holder.fields, "instances").iter().filter_map(name).collect()),
        ENDPOINT_GROUPS => ("listNetworkEndpoints", "/networkEndpoint/instance"),
        _ => ("listInstances", "/instance"),
    };
    let members = rest.first_members(holder.path(), method).await?;
    Ok(members.iter().filter_map(|member| name(member.pointer(field)?)).collect())
}
