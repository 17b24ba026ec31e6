//! The private half of a cluster's generated SSH key.

use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use meshwright_aws::ec2::GeneratedSshKey;
use meshwright_core::caller::Caller;
use meshwright_spec::Kind;
use meshwright_store::inventory;
use secrecy::ExposeSecret;

use super::App;
use super::extract::{Named, NoParameters, Segment};
use super::problem::{Code, Problem, Result};
use crate::admission;

/// Read a cluster's generated SSH key
///
/// It opens the nodes of every group with `ssh.generateKey`: keep it secret.
#[utoipa::path(
    get, path = "/v1/clusters/{name}/ssh-key", operation_id = "getSshKey", tag = "Clusters", params(Named),
    responses(
        (status = 200, description = "A private key in OpenSSH's format.", content_type = "text/plain", body = String),
        (status = 404, description = "There is no such cluster, or it has no generated key."),
    ),
)]
pub async fn get_ssh_key(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<impl IntoResponse> {
    let cluster = admission::find_object(app.pool(), &caller, Kind::Cluster, &path.name).await?;
    let no_key = || Problem::new(Code::NotFound, format!("cluster {} has no generated SSH key", path.name));
    let entries = inventory::load_keys(app.pool(), cluster.uid, &[GeneratedSshKey::KEY]).await?;
    let entry = entries.current(&GeneratedSshKey::KEY.into()).ok_or_else(no_key)?;
    let key = inventory::secret(&app.services.store, cluster.uid, &entry.id).await?.ok_or_else(no_key)?;
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8"), (CACHE_CONTROL, "no-store")], key.expose_secret().to_owned()))
}
