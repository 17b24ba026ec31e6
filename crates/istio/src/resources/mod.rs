//! The kinds of resource that only a mesh has: its certificates, its links and its checks.

mod certificates;
mod conflicts;
mod discovery;
mod injection;
mod intermediate_ca;
mod istiod;
mod live_roots;
pub mod membership;
mod proxies;
mod published_roots;
mod remote_secret;
mod renewal;
mod root_ca;
mod traffic;
mod trust;
mod volume_claim;
mod withdrawal;
mod wrong_root;

pub use certificates::{Authority, expiry};
pub use conflicts::{Claim, Claims, ConflictCheck, foreign_ebs_driver, lost_ebs_driver, require_own_member};
pub use discovery::DiscoveryCheck;
pub use injection::{InjectionCheck, on_fargate};
pub use intermediate_ca::{IntermediateCa, IntermediateCaOutputs};
pub use live_roots::stands_alone;
use meshwright_provider::Catalog;
pub use proxies::ProxyCheck;
pub use published_roots::PublishedRoots;
pub use remote_secret::{RemoteSecret, RemoteSecretCheck};
pub use root_ca::{RootCa, RootCaOutputs};
pub use traffic::{TrafficProbe, shell_pod};
pub use trust::TrustCheck;
pub use volume_claim::VolumeClaim;
pub use withdrawal::GatewayWithdrawal;

pub fn register(catalog: &mut Catalog) {
    catalog
        .register::<ConflictCheck>()
        .register::<DiscoveryCheck>()
        .register::<GatewayWithdrawal>()
        .register::<InjectionCheck>()
        .register::<IntermediateCa>()
        .register::<ProxyCheck>()
        .register::<PublishedRoots>()
        .register::<RemoteSecret>()
        .register::<RemoteSecretCheck>()
        .register::<RootCa>()
        .register::<TrafficProbe>()
        .register::<TrustCheck>()
        .register::<VolumeClaim>();
    membership::register(catalog);
    catalog.check_writes(|cx| Box::pin(require_own_member(cx)));
}
