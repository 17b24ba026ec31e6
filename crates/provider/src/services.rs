//! What the API and the workers of one process share.

use std::sync::{Arc, Weak};

use http::Extensions;
use meshwright_core::settings::Settings;
use meshwright_runtime::liveness::Liveness;
use meshwright_store::Store;

use crate::recent::Recent;
use crate::{Catalog, Platforms, Records};

pub struct Services {
    pub settings: Settings,
    /// For the engine and the program. Providers have [`Self::records`].
    pub store: Store,
    pub liveness: Liveness,
    pub catalog: &'static Catalog,
    pub platforms: Box<dyn Platforms>,
    pub recent: Recent,
    clients: Extensions,
    this: Weak<Self>,
}

impl Services {
    /// `clients` holds an `Arc` of the clients of each crate that has kinds in `catalog`.
    pub fn new(
        settings: Settings,
        store: Store,
        catalog: &'static Catalog,
        platforms: Box<dyn Platforms>,
        clients: Extensions,
    ) -> Arc<Self> {
        let (recent, liveness) = (Recent::new(settings.settle_time), Liveness::default());
        Arc::new_cyclic(|this| Self {
            settings,
            store,
            liveness,
            catalog,
            platforms,
            recent,
            clients,
            this: Weak::clone(this),
        })
    }

    pub fn records(&self) -> Records<'_> {
        Records(&self.store)
    }

    pub fn clients<T: Send + Sync + 'static>(&self) -> &T {
        self.clients.get::<Arc<T>>().expect("a crate's clients are registered with its kinds")
    }

    pub fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("services exist only inside the Arc that `new` gives")
    }
}
