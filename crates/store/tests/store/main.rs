//! The store's queries on PostgreSQL. The tests play the workers, and move the clock.

// Clippy allows `unwrap` in helpers only under this attribute.
#![cfg(test)]

mod claims;
mod definitions;
mod jobs;
mod lifetimes;
mod listing;
mod outbox;
mod schedule;
mod secrets;
mod sharing;
mod tokens;
mod transitions;
mod worker;
