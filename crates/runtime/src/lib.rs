//! What a process needs beside its data.

pub mod address_guard;
pub mod liveness;
pub mod metrics;
pub mod supervisor;
pub mod turns;
