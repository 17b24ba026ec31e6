//! What lives inside a Kubernetes cluster, whichever cloud runs it.

mod access;
mod aws_auth;
mod certificates;
mod compare;
mod conflicts;
mod connection;
pub mod credentials;
mod departure;
mod discovery;
pub mod drain;
mod exposure;
mod external;
mod generated_secret;
mod helm;
mod injection;
mod intermediate_ca;
mod istiod;
mod kubeconfig;
mod live_roots;
mod load_balancer;
mod manifest;
mod mark;
mod namespace;
mod nodes;
mod object;
mod port_forward;
mod proxies;
mod published_roots;
mod remote_secret;
mod renewal;
mod restart;
mod rollout;
mod root_ca;
mod traffic;
mod trust;
mod unmark;
mod volume_claim;
mod withdrawal;
mod wrong_root;

pub use access::{ClusterAccess, Identity};
pub use aws_auth::{AwsAuth, KubernetesUser};
pub use certificates::{Authority, expiry};
pub use conflicts::{Claim, Claims, ConflictCheck, foreign_ebs_driver, lost_ebs_driver, require_own_member};
pub(super) use connection::Connection;
pub use discovery::DiscoveryCheck;
pub use exposure::Exposure;
pub use external::ExternalCluster;
pub use generated_secret::GeneratedSecret;
pub use helm::helm_version;
pub use helm::{Chart, HelmRelease};
pub use injection::{InjectionCheck, on_fargate};
pub use intermediate_ca::{IntermediateCa, IntermediateCaOutputs};
pub use kubeconfig::Kubeconfig;
pub use live_roots::stands_alone;
pub use load_balancer::LoadBalancerAddress;
pub use manifest::Manifest;
pub use mark::{Mark, Section};
pub use namespace::Namespace;
pub use nodes::Nodes;
pub(super) use object::Fields;
pub use object::ObjectRef;
pub use proxies::ProxyCheck;
pub use published_roots::PublishedRoots;
pub use remote_secret::{RemoteSecret, RemoteSecretCheck};
pub use restart::Restart;
pub use root_ca::{RootCa, RootCaOutputs};
pub use traffic::{TrafficProbe, shell_pod};
pub use trust::TrustCheck;
pub use volume_claim::VolumeClaim;
pub use withdrawal::GatewayWithdrawal;

use super::Catalog;
use crate::settings::Settings;

pub fn register(catalog: &mut Catalog) {
    catalog
        .register::<GeneratedSecret>()
        .register::<ExternalCluster>()
        .register::<AwsAuth>()
        .register::<ConflictCheck>()
        .register::<DiscoveryCheck>()
        .register::<Exposure>()
        .register::<GatewayWithdrawal>()
        .register::<HelmRelease>()
        .register::<InjectionCheck>()
        .register::<IntermediateCa>()
        .register::<LoadBalancerAddress>()
        .register::<Manifest>()
        .register::<Mark>()
        .register::<Namespace>()
        .register::<ProxyCheck>()
        .register::<PublishedRoots>()
        .register::<RemoteSecret>()
        .register::<RemoteSecretCheck>()
        .register::<RootCa>()
        .register::<TrafficProbe>()
        .register::<TrustCheck>()
        .register::<VolumeClaim>()
        .register::<Restart>();
}

/// What the steps of one process share. Connections are not among it, as each has a token of its own.
pub struct Clients {
    helm: helm::Runner,
}

impl Clients {
    pub fn new(settings: &Settings) -> Self {
        Self { helm: helm::Runner::new(settings) }
    }
}
