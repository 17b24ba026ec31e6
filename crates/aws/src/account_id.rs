//! Which account a session's credentials belong to. A profile, a role or a web identity can change under a running
//! process, so STS is asked again whenever the SDK has fetched credentials anew.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use meshwright_provider::Result;
use tokio::sync::Mutex;

use crate::error::Answer;
use crate::{Clients, Scope, required};

#[derive(Default)]
pub struct AccountId {
    fetches: Arc<AtomicU64>,
    /// The last answer, with the number of fetches before it was asked for.
    known: Mutex<Option<(u64, String)>>,
}

impl AccountId {
    /// The provider that the session's clients must use.
    pub fn watch(&self, inner: SharedCredentialsProvider) -> SharedCredentialsProvider {
        SharedCredentialsProvider::new(Counted { inner, fetches: Arc::clone(&self.fetches) })
    }
}

#[derive(Debug)]
struct Counted {
    inner: SharedCredentialsProvider,
    fetches: Arc<AtomicU64>,
}

impl ProvideCredentials for Counted {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        self.fetches.fetch_add(1, Ordering::SeqCst);
        self.inner.provide_credentials()
    }

    fn fallback_on_interrupt(&self) -> Option<Credentials> {
        self.inner.fallback_on_interrupt()
    }
}

impl Clients {
    pub async fn account_id(&self, scope: &Scope) -> Result<String> {
        let session = Box::pin(self.session(scope)).await?;
        let mut known = session.account_id.known.lock().await;
        let fetches = session.account_id.fetches.load(Ordering::SeqCst);
        if let Some((_, id)) = known.as_ref().filter(|(asked_after, _)| *asked_after == fetches) {
            return Ok(id.clone());
        }
        let answer = Box::pin(session.sts.get_caller_identity().send()).await.classified()?;
        let id = required(answer.account(), "account's id")?;
        *known = Some((fetches, id.clone()));
        Ok(id)
    }
}
