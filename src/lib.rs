//! Meshwright provisions Kubernetes clusters and Istio meshes. `ARCHITECTURE.md` maps the code.

mod admission;
mod api;
mod blueprint;
mod cli;
mod doctor;
mod guardrails;
mod oidc;
mod orphan_scan;
mod platform;
mod preflight;
mod reconcile;
mod restore;
mod scheduler;
mod server;
#[cfg(test)]
mod tests;

pub use cli::main;
