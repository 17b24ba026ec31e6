//! Answers as text for people. Nothing here does I/O, and all text from the service passes through [`clean`].

mod plan;
pub mod table;
mod timeline;

use chrono::TimeDelta;
pub use plan::{drift, plan};
pub use timeline::{Timeline, ending, frame};

use crate::answers::{Problem, Receipt};

/// One line that cannot move the cursor, retitle the window or reverse what is around it.
pub fn clean(text: impl AsRef<str>) -> String {
    let spaced = text.as_ref().chars().map(|c| if matches!(c, '\n' | '\t') { ' ' } else { c });
    spaced.filter(|&c| !steers_terminals(c)).collect()
}

/// The same JSON, with escapes for the control characters that JSON lets pass.
pub fn escaped(json: &str) -> String {
    let escape = |c| if c != '\n' && steers_terminals(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escape).collect()
}

fn steers_terminals(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn object(kind: &str, name: &str) -> String {
    clean(format!("{}/{name}", kind.to_lowercase()))
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The service's clock may be ahead of ours, so a negative time counts as none.
fn duration(time: TimeDelta) -> String {
    match time.num_seconds().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn receipt(receipt: &Receipt) -> String {
    let mut line = object(&receipt.kind, &receipt.name);
    match receipt.outcome.as_deref() {
        Some(outcome) if receipt.job.is_none() => line += &format!(" {}", clean(outcome)),
        // These are accepted, and not yet done.
        Some("created") => line += " is being created",
        Some("updated") => line += " is being updated",
        Some("deleted") => line += " is being deleted",
        Some(outcome) => line += &format!(" {}", clean(outcome)),
        None => {}
    }
    if let Some(job) = &receipt.job {
        line += &format!(": job {} ({})", job.id, job.state);
    }
    line
}

pub fn problem(problem: &Problem) -> String {
    let mut text = clean(&problem.detail);
    // The detail of a single error is that error, and a guardrail's names its rule.
    let names_its_rule = matches!(problem.errors.as_slice(), [only] if only.rule.is_some());
    if let Some(code) = problem.code.as_ref().filter(|_| !names_its_rule) {
        text += &format!(" ({})", clean(code));
    }
    let further = problem.errors.iter().map(|error| error.to_string()).filter(|error| *error != problem.detail);
    text.extend(further.map(|error| format!("\n  {}", clean(error))));
    if problem.status == 401 {
        text += "\nCheck the token in MESHWRIGHT_TOKEN or --token-file.";
    } else if problem.code.as_deref() == Some("destructive") {
        text += "\nReview it with `meshwright plan` or --dry-run, then run this again with --allow-destructive.";
    }
    text
}

/// Lines as one text without colours, which depend on where the tests run.
#[cfg(test)]
fn uncoloured(lines: &[String]) -> String {
    console::strip_ansi_codes(&lines.join("\n")).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn control_characters_do_not_reach_the_terminal() {
        let hostile = "a\x1b]0;title\x07\r\nb\u{9b}2J\u{202e}é";
        assert_eq!(clean(hostile), "a]0;title b2Jé");
        let json = escaped(&json!(hostile).to_string());
        assert!(!json.chars().any(steers_terminals));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), hostile);
    }

    #[test]
    fn durations_keep_their_two_largest_units() {
        let shown = [-3, 59, 61, 3720, 90_000].map(|seconds| duration(TimeDelta::seconds(seconds)));
        assert_eq!(shown, ["0s", "59s", "1m01s", "1h02m", "1d1h"]);
    }

    #[test]
    fn a_problem_lists_each_fault_with_its_path() {
        let errors = json!([{"path": "ttl", "message": "is too\nlong"}, {"path": "role", "message": "is required"}]);
        let answer = json!({"status": 422, "code": "invalid", "detail": "2 errors", "errors": errors});
        let text = problem(&serde_json::from_value(answer).unwrap());
        assert_eq!(text, "2 errors (invalid)\n  ttl: is too long\n  role: is required");
    }

    #[test]
    fn a_single_error_and_its_guardrail_are_named_once() {
        let message = "is required (guardrail requiredTags of team shop)";
        let errors = json!([{"path": "spec.tags.owner", "message": message, "rule": "requiredTags"}]);
        let detail = format!("spec.tags.owner: {message}");
        let answer = json!({"status": 422, "code": "guardrail", "detail": detail, "errors": errors});
        assert_eq!(problem(&serde_json::from_value(answer).unwrap()), detail);
    }
}
