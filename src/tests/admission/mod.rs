//! What a write may do.
//!
//! A dry run that would create or change a cluster or a mesh ends in preflight, which calls a cloud. Those are tested
//! in `tests/e2e/`. One that is refused, or that only deletes, calls none.

mod definitions;
mod guardrails;
mod helpers;
mod lifetimes;
mod limits;
mod races;
mod rules;
mod sets;
mod templates;
mod writes;
