//! Collects the faults of one document, and remembers what is needed to place them and to report each mistake once.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use crate::{PatternBudget, ValidationError, Volume, limits};

/// A place in the input. Both numbers count from 1.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl ValidationError {
    pub(super) fn at(self, position: Option<Position>) -> Self {
        Self { line: position.map(|at| at.line), column: position.map(|at| at.column), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Key(Rc<str>),
    Item(usize),
}

/// The way from a document's top to one of its values.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(Vec<Step>);

impl Path {
    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.into()))
    }

    pub fn item(&self, index: usize) -> Self {
        self.then(Step::Item(index))
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    /// This path, then each shorter one.
    fn ancestry(&self) -> impl Iterator<Item = Self> {
        (0..=self.0.len()).rev().map(|length| Self(self.0[..length].to_vec()))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut key_bytes = 0;
        for (depth, step) in self.0.iter().enumerate() {
            // Long keys inside each other would be repeated in the path of every fault beneath them.
            if key_bytes > limits::KEY_BYTES {
                return f.write_str("…");
            }
            match step {
                Step::Item(index) => write!(f, "[{index}]")?,
                Step::Key(key) => {
                    key_bytes += key.len();
                    f.write_str(if depth == 0 { "" } else { "." })?;
                    // Faults are printed to terminals and logs.
                    if key.contains(char::is_control) {
                        write!(f, "{}", key.escape_debug())?
                    } else {
                        f.write_str(key)?
                    }
                }
            }
        }
        Ok(())
    }
}

/// What the documents of one input have used up together.
#[derive(Default)]
pub struct Tally {
    faults: Cell<usize>,
    /// What templates come to with their defaults filled in.
    pub expanded: Cell<Volume>,
    pub pattern_budget: PatternBudget,
}

#[derive(Default)]
pub struct Findings {
    pub tally: Rc<Tally>,
    faults: RefCell<Vec<ValidationError>>,
    positions: BTreeMap<Path, Position>,
    /// Values that could not be read, and were left out or replaced by a stand-in so that the rest can be checked.
    unread: BTreeSet<Path>,
}

impl Findings {
    pub fn sharing(tally: &Rc<Tally>) -> Self {
        Self { tally: Rc::clone(tally), ..Self::default() }
    }

    pub fn locate(&mut self, path: &Path, position: Option<Position>) {
        if let Some(position) = position {
            self.positions.insert(path.clone(), position);
        }
    }

    /// Without a position, the fault gets that of its path, or of the nearest value around it.
    pub fn report(&self, path: &Path, position: Option<Position>, message: impl Into<String>) {
        if !self.is_full() {
            self.tally.faults.update(|count| count + 1);
            let position = position.or_else(|| path.ancestry().find_map(|path| self.positions.get(&path).copied()));
            self.faults.borrow_mut().push(ValidationError::new(path.to_string(), message).at(position));
        }
    }

    /// Whether further faults are dropped.
    pub fn is_full(&self) -> bool {
        self.tally.faults.get() > limits::FAULTS
    }

    pub fn mark_unread(&mut self, path: &Path) {
        self.unread.insert(path.clone());
    }

    /// Whether the value at `path` is, or is part of, a stand-in.
    pub fn is_unread(&self, path: &Path) -> bool {
        path.ancestry().any(|path| self.unread.contains(&path))
    }

    /// Whether the value at `path`, with all that it holds, is what the user wrote.
    pub fn is_intact(&self, path: &Path) -> bool {
        // A path sorts directly before those that extend it.
        let holds_unread = self.unread.range(path..).next().is_some_and(|next| next.0.starts_with(&path.0));
        !holds_unread && !self.is_unread(path)
    }

    pub fn into_faults(self) -> Vec<ValidationError> {
        self.faults.into_inner()
    }
}
