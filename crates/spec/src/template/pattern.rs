//! Parameters' patterns, and a bound on the time that they take.
//!
//! A match takes at worst the compiled pattern's size times the text's length. Counted repetitions make a short
//! pattern a large one, so both factors are measured, and their products are added up over a whole request.

use std::sync::atomic::{AtomicUsize, Ordering};

use regex_lite::{Regex, RegexBuilder};

const LEAST_BYTES: usize = 1 << 10;
const MOST_BYTES: usize = 256 << 10;
/// In bytes of pattern times characters of text: a thousand characters for the largest pattern.
const BUDGET: usize = MOST_BYTES * 1024;
/// Compiling a pattern takes about as long as matching this many characters.
const COMPILING: usize = 8;

pub const TOO_COSTLY: &str = "is past the limit on pattern matching in one request; shorten the values, or write patterns \
                              with lower counts in {}";

/// The matching that a request has done so far.
#[derive(Default)]
pub struct PatternBudget(AtomicUsize);

impl PatternBudget {
    /// What does not fit costs nothing, so that the values after it are still checked.
    fn spend(&self, cost: usize) -> bool {
        let add = |spent: usize| spent.checked_add(cost).filter(|spent| *spent <= BUDGET);
        self.0.try_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }
}

pub enum PatternError {
    Invalid(regex_lite::Error),
    TooCostly,
}

pub struct Pattern<'a> {
    regex: Regex,
    bytes: usize,
    budget: &'a PatternBudget,
}

impl<'a> Pattern<'a> {
    /// The library does not tell a pattern's size, so the smallest limit that it fits stands for that.
    pub fn compile(pattern: &str, budget: &'a PatternBudget) -> Result<Self, PatternError> {
        let mut bytes = LEAST_BYTES;
        loop {
            if !budget.spend(bytes * COMPILING) {
                return Err(PatternError::TooCostly);
            }
            match RegexBuilder::new(pattern).size_limit(bytes).build() {
                Ok(regex) => return Ok(Self { regex, bytes, budget }),
                Err(error) if bytes >= MOST_BYTES => return Err(PatternError::Invalid(error)),
                Err(_) => bytes *= 2,
            }
        }
    }

    /// `None` if the budget does not cover it.
    pub fn matches(&self, text: &str) -> Option<bool> {
        self.budget.spend(self.bytes * (text.chars().count() + 1)).then(|| self.regex.is_match(text))
    }
}
