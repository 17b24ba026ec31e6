//! KMS: a key of a cluster's own, and a name for it.

mod alias;
mod key;
mod search;

pub use alias::KeyAlias;
pub use key::KmsKey;
pub(super) use search::{Directory, read};

pub(super) fn register(catalog: &mut meshwright_provider::Catalog) {
    catalog.register::<KeyAlias>().register::<KmsKey>();
}
