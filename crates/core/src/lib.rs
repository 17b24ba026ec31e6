//! The types that every layer shares, and the planner. It has no async runtime, no SQL and no cloud SDK.

pub mod access;
pub mod audit;
pub mod blueprint;
pub mod caller;
pub mod config_file;
pub mod crypto;
pub mod doctor;
pub mod graph;
pub mod hook;
pub mod id;
pub mod inventory;
pub mod job;
pub mod notification;
pub mod object;
pub mod plan;
pub mod secret_file;
pub mod settings;
