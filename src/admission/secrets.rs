//! Writing and deleting secrets, and the rule that every `secretRef` leads to one that can be used.
//!
//! A write of a secret locks its row before it looks for users, and a write of a spec locks the rows that it
//! refers to, so neither can slip past the other.

use secrecy::SecretString;
use sqlx::PgConnection;

use super::{Caller, Refusal, Result};
use crate::crypto::Cipher;
use crate::provider::kube::{Authority, Kubeconfig};
use crate::spec::{Fault, NAME, Spec};
use crate::store::secrets::{self, SecretInfo};
use crate::store::{self, Store};

pub async fn put(store: &Store, caller: &Caller, name: &str, value: &SecretString) -> Result<SecretInfo> {
    if !NAME.matches(name) {
        Refusal::if_any(vec![Fault::new("name", format!("must be {}", NAME.description))])?;
    }
    let mut tx = store.pool().begin().await?;
    let written = secrets::put(&mut tx, store.cipher(), &caller.team, name, value).await?;
    let mut faults = Vec::new();
    for user in secrets::users(&mut tx, &caller.team, name).await? {
        let message = |problem| format!("{} {} uses this secret, and the new value {problem}", user.kind, user.name);
        faults.extend(unfitness(&user.typed_spec()?, value).map(|problem| Fault::new("value", message(problem))));
    }
    Refusal::if_any(faults)?;
    tx.commit().await?;
    Ok(written)
}

pub async fn delete(store: &Store, caller: &Caller, name: &str) -> Result<SecretInfo> {
    let mut tx = store.pool().begin().await?;
    let deleted = secrets::delete(&mut tx, &caller.team, name).await?;
    let deleted = deleted.ok_or_else(|| Refusal::NoSuchSecret(name.to_owned()))?;
    let users = secrets::users(&mut tx, &caller.team, name).await?;
    if !users.is_empty() {
        let users = users.iter().map(|user| format!("{} {}", user.kind, user.name)).collect();
        return Err(Refusal::SecretInUse { name: name.to_owned(), users });
    }
    tx.commit().await?;
    Ok(deleted)
}

/// The faults of the references in the spec of an object of `team`.
pub(super) async fn check(
    db: &mut PgConnection,
    cipher: &Cipher,
    team: &str,
    spec: &Spec,
) -> store::Result<Vec<Fault>> {
    let mut faults = Vec::new();
    for (path, secret) in spec.secret_refs() {
        let name = &secret.0;
        let message = match secrets::value(&mut *db, cipher, team, name).await? {
            None => Some(format!("the team {team} has no secret named {name}; write it with PUT /v1/secrets/{name}")),
            Some(value) => unfitness(spec, &value).map(|problem| format!("the secret {name} {problem}")),
        };
        faults.extend(message.map(|message| Fault::new(path, message)));
    }
    Ok(faults)
}

/// Why `spec` cannot use `value`, in words that quote none of it.
fn unfitness(spec: &Spec, value: &SecretString) -> Option<String> {
    match spec {
        Spec::Cluster(_) => Kubeconfig::read(value).err().map(|problem| problem.to_string()),
        Spec::Mesh(_) => Authority::import(value, chrono::Utc::now()).err().map(str::to_owned),
    }
}
