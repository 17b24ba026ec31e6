//! The real engine on PostgreSQL, against a cloud in memory that each test steers.

// Clippy allows `unwrap` in helpers only under this attribute.
#![cfg(test)]

mod converge;
mod drift;
mod duplicates;
mod failures;
mod harness;
mod interruptions;
mod monitors;
mod outages;
mod removal;
mod waits;
