//! The calls that all of Compute Engine's collections have in common.

use google_cloud_compute_v1::model::{self, Operation};
use meshwright_provider::Result;

use crate::Scope;
use crate::clients::Api;

pub(super) trait Collection: Sized + Send {
    fn path(scope: &Scope, name: &str) -> String;
    fn description(&self) -> &str;
    fn get(api: &Api<'_>, name: &str) -> impl Future<Output = Result<Option<Self>>> + Send;
    /// All that match `filter`, or all if it is `None`.
    fn list(api: &Api<'_>, filter: Option<&str>) -> impl Future<Output = Result<Vec<Self>>> + Send;
    fn delete(api: &Api<'_>, name: &str) -> impl Future<Output = Result<Operation>> + Send;
}

/// A collection that we also add to.
pub(super) trait Insertable: Collection {
    fn insert(self, api: &Api<'_>, name: &str, description: &str) -> impl Future<Output = Result<Operation>> + Send;
}

/// Aims a call at the scope's project and, for a regional collection, its region.
macro_rules! placed {
    (global, $api:ident, $call:expr) => {
        $call.set_project(&$api.scope.project)
    };
    (regional, $api:ident, $call:expr) => {
        $call.set_project(&$api.scope.project).set_region($api.scope.region())
    };
}

macro_rules! place {
    (global, $scope:ident) => {
        format!("projects/{}/global", $scope.project)
    };
    (regional, $scope:ident) => {
        format!("projects/{}/regions/{}", $scope.project, $scope.region())
    };
}

macro_rules! collection {
    ($model:ident, $reach:ident $plural:literal, $client:ident, $set_name:ident) => {
        impl Collection for model::$model {
            fn path(scope: &Scope, name: &str) -> String {
                format!("{}/{}/{name}", place!($reach, scope), $plural)
            }

            fn description(&self) -> &str {
                self.description.as_deref().unwrap_or_default()
            }

            async fn get(api: &Api<'_>, name: &str) -> Result<Option<Self>> {
                let get = || placed!($reach, api, api.session.$client.get()).$set_name(name).send();
                api.read(concat!($plural, ".get"), get).await
            }

            async fn list(api: &Api<'_>, filter: Option<&str>) -> Result<Vec<Self>> {
                let (mut all, mut token) = (Vec::new(), None);
                loop {
                    let call = placed!($reach, api, api.session.$client.list()).set_or_clear_filter(filter);
                    let call = call.set_or_clear_page_token::<String>(token);
                    let page = api.read(concat!($plural, ".list"), || call.clone().send()).await?.unwrap_or_default();
                    all.extend(page.items);
                    token = page.next_page_token.filter(|token| !token.is_empty());
                    if token.is_none() {
                        return Ok(all);
                    }
                }
            }

            async fn delete(api: &Api<'_>, name: &str) -> Result<Operation> {
                let call = placed!($reach, api, api.session.$client.delete()).$set_name(name);
                api.mutate(concat!($plural, ".delete"), call.send()).await
            }
        }
    };
    ($model:ident, $reach:ident $plural:literal, $client:ident, $set_name:ident, insertable) => {
        collection!($model, $reach $plural, $client, $set_name);

        impl Insertable for model::$model {
            async fn insert(self, api: &Api<'_>, name: &str, description: &str) -> Result<Operation> {
                let body = self.set_name(name).set_description(description);
                let call = placed!($reach, api, api.session.$client.insert()).set_body(body);
                api.mutate(concat!($plural, ".insert"), call.send()).await
            }
        }
    };
}

collection!(Address, regional "addresses", addresses, set_address, insertable);
collection!(Firewall, global "firewalls", firewalls, set_firewall, insertable);
collection!(Network, global "networks", networks, set_network, insertable);
collection!(Router, regional "routers", routers, set_router, insertable);
collection!(Subnetwork, regional "subnetworks", subnetworks, set_subnetwork, insertable);
