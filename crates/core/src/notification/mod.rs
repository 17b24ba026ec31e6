//! Events for other systems. Each is written to the outbox by the transaction that makes it true, and sent from there.

mod event;
pub mod signature;

pub use event::{Event, EventType};
