//! Bounds on an input. They lie well above real use, and keep a small request from costing much memory or time.

/// Documents in one input.
pub const DOCUMENTS: usize = 100;
/// Levels of maps and lists inside each other, with aliases expanded.
pub const NESTING: usize = 32;
/// Keys and values in one input, with aliases expanded.
pub const NODES: usize = 100_000;
/// Bytes of text in one input, with aliases expanded.
pub const TEXT_BYTES: usize = 4 << 20;
/// Bytes in one key.
pub const KEY_BYTES: usize = 1024;
/// Faults in one answer.
pub const FAULTS: usize = 1000;
