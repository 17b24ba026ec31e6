//! Finds what a misspelt word was meant to be.

/// Whether two words differ only in case and separators, like `NO_SCHEDULE` and `NoSchedule`.
pub fn is_same_word(one: &str, other: &str) -> bool {
    letters(one) == letters(other)
}

/// The candidate that `word` is, give or take a slip of the fingers.
pub fn mistyped<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let word = letters(word);
    let slips = |candidate: &str| {
        let candidate = letters(candidate);
        let most = if candidate.len() <= 5 { 1 } else { 2 };
        let is_in_reach = word.len().abs_diff(candidate.len()) <= most;
        is_in_reach.then(|| strsim::osa_distance(&word, &candidate)).filter(|slips| *slips <= most)
    };
    candidates.iter().filter_map(|candidate| Some((slips(candidate)?, *candidate))).min().map(|(_, nearest)| nearest)
}

/// A looser guess, which also takes `nodeGroups` for `managedNodeGroups` and `minSize` for `min`.
pub fn similar<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let plain = letters(word);
    let overlaps = |candidate: &&str| {
        let candidate = letters(candidate);
        plain.len() >= 3 && (candidate.contains(&plain) || plain.contains(&candidate))
    };
    mistyped(word, candidates).or_else(|| candidates.iter().copied().find(overlaps))
}

/// The end of a message that offers `guess`, if there is one.
pub fn did_you_mean(guess: Option<&str>) -> String {
    guess.map(|guess| format!("; did you mean \"{guess}\"?")).unwrap_or_default()
}

/// The end of a message about a keyword that may look right and yet is not.
pub fn lookalike(word: &str) -> String {
    let foreign = word.chars().find(|c| !c.is_ascii());
    foreign.map(|c| format!("; it holds U+{:04X}, which is not ASCII", u32::from(c))).unwrap_or_default()
}

fn letters(word: &str) -> String {
    word.chars().filter(|c| !matches!(c, '-' | '_' | ' ')).flat_map(char::to_lowercase).collect()
}
