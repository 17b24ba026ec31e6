//! A job and its steps, as a tree or as one line for each change.

use chrono::{DateTime, Utc};
use console::{Style, style};

use super::{clean, duration, object};
use crate::answers::{Job, State, Step};

pub struct Timeline {
    pub job: Job,
    pub steps: Vec<Step>,
}

impl Timeline {
    /// Takes in a step's latest state. Gives a line for a log, if there is anything to tell.
    pub fn record(&mut self, step: Step) -> Option<String> {
        let known = self.steps.iter_mut().find(|known| known.name == step.name);
        let is_news = known.as_ref().is_none_or(|known| (known.state, &known.message) != (step.state, &step.message));
        let is_told = step.state != State::Pending && (step.state != State::Cancelled || step.started_at.is_some());
        let line = (is_news && is_told).then(|| log_line(&self.job, &step));
        match known {
            Some(known) => *known = step,
            None => self.steps.push(step),
        }
        line
    }

    pub fn heading(&self, now: DateTime<Utc>) -> String {
        let Job { kind, name, action, state, created_at, finished_at, .. } = &self.job;
        let done = self.steps.iter().filter(|step| step.state == State::Succeeded).count();
        let (name, state) = (style(object(kind, name)).bold(), look(*state).1.apply_to(state));
        let time = duration(finished_at.unwrap_or(now) - *created_at);
        format!("{name}  {} {state}  {done}/{} steps  {time}", clean(action), self.steps.len())
    }

    /// At most `rows` lines, given two or more. What is under way or has failed is the last to be left out.
    pub fn tree(&self, now: DateTime<Utc>, rows: usize) -> Vec<String> {
        let mut shown: Vec<&Step> = self.steps.iter().collect();
        let mut hidden = Vec::new();
        if shown.len() >= rows {
            shown.sort_by_key(|step| self.relevance(step));
            hidden = shown.split_off(rows.saturating_sub(2));
        }
        shown.sort_by_key(|step| (step.started_at.is_none(), step.started_at));

        let width = self.steps.iter().map(|step| title(step).chars().count()).max().unwrap_or(0);
        let mut branches: Vec<String> = shown.iter().map(|step| self.branch(step, width, now)).collect();
        if !hidden.is_empty() {
            let done = hidden.iter().filter(|step| step.state == State::Succeeded).count();
            branches.push(style(format!("… {} more, {done} of them done", hidden.len())).dim().to_string());
        }
        let mut lines = vec![self.heading(now)];
        for (place, branch) in branches.iter().enumerate() {
            let fork = if place + 1 == branches.len() { "└─" } else { "├─" };
            lines.push(format!("{} {branch}", style(fork).dim()));
        }
        lines
    }

    /// Lower is more relevant.
    fn relevance(&self, step: &Step) -> (u8, std::cmp::Reverse<Option<DateTime<Utc>>>) {
        let rank = match step.state {
            State::Failed => 0,
            State::Pending if self.blockers(step).all(|blocker| blocker.state != State::Pending) => 2,
            State::Succeeded => 3,
            State::Pending | State::Cancelled => 4,
            _ => 1,
        };
        (rank, std::cmp::Reverse(step.finished_at))
    }

    fn blockers(&self, step: &Step) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|other| other.state != State::Succeeded && step.depends_on.contains(&other.name))
    }

    fn branch(&self, step: &Step, width: usize, now: DateTime<Utc>) -> String {
        let (sign, colour) = look(step.state);
        let time = step.started_at.map(|start| duration(step.finished_at.unwrap_or(now) - start)).unwrap_or_default();
        let blockers: Vec<&str> = self.blockers(step).map(|blocker| blocker.name.as_str()).collect();
        let remark = match (step.state, &blockers[..]) {
            (State::Pending, [first, second, _, ..]) => {
                format!("after {first}, {second} and {} more", blockers.len() - 2)
            }
            (State::Pending, [_, ..]) => format!("after {}", blockers.join(" and ")),
            _ => remark(step),
        };
        let line = format!("{} {:width$} {time:>6}", colour.apply_to(sign), title(step));
        let tone = if step.state == State::Failed { colour } else { Style::new().dim() };
        if remark.is_empty() { line.trim_end().to_owned() } else { format!("{line}  {}", tone.apply_to(clean(remark))) }
    }
}

/// The trees of several jobs in `rows` lines. A short tree leaves its room to the long ones.
pub fn frame(timelines: &[&Timeline], now: DateTime<Utc>, rows: usize) -> Vec<String> {
    let height = |share: usize| timelines.iter().map(|timeline| share.min(timeline.steps.len() + 1)).sum::<usize>();
    match (2..=rows).rev().find(|&share| height(share) <= rows) {
        Some(share) => timelines.iter().flat_map(|timeline| timeline.tree(now, share)).collect(),
        None => timelines.iter().take(rows).map(|timeline| timeline.heading(now)).collect(),
    }
}

/// Why a job did not succeed and what to do about it, or else its warnings.
pub fn ending(job: &Job) -> Vec<String> {
    let what = format!("job {} of {}", job.id, object(&job.kind, &job.name));
    let retry = format!("meshwright job retry {} --follow", job.id);
    match (job.state, job.superseded_by, &job.error) {
        (State::Failed | State::Cancelled, Some(next), _) => vec![format!("{what} was superseded by job {next}")],
        (State::Cancelled, ..) => vec![format!("{what} was cancelled"), format!("To resume it: {retry}")],
        (State::Failed, _, None) => vec![format!("{what} failed")],
        (State::Failed, _, Some(error)) => {
            let place = error.step.as_ref().map(|step| format!(" at {step}")).unwrap_or_default();
            let request = error.request_id.as_ref().map(|id| format!(" (request {id})")).unwrap_or_default();
            let advice = match error.retryable {
                true => format!("After fixing the cause: {retry}"),
                false => "A retry will not help: correct the spec and apply it again.".to_owned(),
            };
            let cause = format!("  {}: {}{request}", error.code, error.message);
            vec![clean(format!("{what} failed{place}")), clean(cause), advice]
        }
        _ => job.warnings.iter().map(|text| format!("{} {}", style("warning:").yellow().bold(), clean(text))).collect(),
    }
}

fn log_line(job: &Job, step: &Step) -> String {
    let mut line = format!("{}  {:9}  {}", object(&job.kind, &job.name), step.state, title(step));
    if let (Some(start), Some(end)) = (step.started_at, step.finished_at) {
        line += &format!(" ({})", duration(end - start));
    }
    let remark = remark(step);
    if remark.is_empty() { line } else { format!("{line}: {}", clean(remark)) }
}

fn title(step: &Step) -> String {
    // Some names, such as those of planning steps, already begin with their action.
    let is_said = step.name.split([' ', '/', ':']).next() == Some(&step.action);
    clean(if is_said { step.name.clone() } else { format!("{} {}", step.action, step.name) })
}

fn remark(step: &Step) -> String {
    let attempt = (step.attempts > 1).then(|| format!("(attempt {})", step.attempts));
    Vec::from_iter(step.message.clone().into_iter().chain(attempt)).join(" ")
}

fn look(state: State) -> (char, Style) {
    match state {
        State::Succeeded => ('✓', Style::new().green()),
        State::Failed => ('✗', Style::new().red()),
        State::Running => ('●', Style::new().cyan()),
        State::Waiting => ('◐', Style::new().yellow()),
        State::Cancelled => ('–', Style::new().dim()),
        State::Queued | State::Pending | State::Unknown => ('○', Style::new().dim()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::render::uncoloured;

    fn at(seconds: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(seconds, 0).unwrap()
    }

    fn step(name: &str, state: &str, after: &[&str], times: &[i64], message: Option<&str>) -> Step {
        let time = |place: usize| times.get(place).copied().map(at);
        let step = json!({
            "name": name, "action": "create", "state": state, "dependsOn": after, "attempts": 1, "message": message,
            "startedAt": time(0), "finishedAt": time(1),
        });
        from_value(step).unwrap()
    }

    fn timeline() -> Timeline {
        let id = uuid::Uuid::nil();
        let job = json!({"id": id, "kind": "Cluster", "name": "shop", "action": "apply", "state": "running", "createdAt": at(0)});
        let steps = vec![
            step("dns", "pending", &["nodes"], &[], None),
            step("nodes", "pending", &["cluster", "role"], &[], None),
            step("cluster", "waiting", &["vpc", "role"], &[5], Some("status\x1b is CREATING")),
            step("vpc", "succeeded", &[], &[1, 5], None),
            step("role", "succeeded", &[], &[2, 3], None),
        ];
        Timeline { job: from_value(job).unwrap(), steps }
    }

    #[test]
    fn the_tree_says_what_each_step_waits_for() {
        insta::assert_snapshot!(uncoloured(&timeline().tree(at(70), usize::MAX)), @r"
        cluster/shop  apply running  2/5 steps  1m10s
        ├─ ✓ create vpc         4s
        ├─ ✓ create role        1s
        ├─ ◐ create cluster  1m05s  status is CREATING
        ├─ ○ create dns             after nodes
        └─ ○ create nodes           after cluster
        ");
    }

    #[test]
    fn a_short_screen_keeps_what_is_under_way_and_what_comes_next() {
        insta::assert_snapshot!(uncoloured(&timeline().tree(at(70), 4)), @r"
        cluster/shop  apply running  2/5 steps  1m10s
        ├─ ◐ create cluster  1m05s  status is CREATING
        ├─ ○ create nodes           after cluster
        └─ … 3 more, 2 of them done
        ");
    }

    #[test]
    fn a_frame_never_outgrows_the_screen() {
        let timeline = timeline();
        for rows in 0..20 {
            assert!(frame(&[&timeline; 3], at(70), rows).len() <= rows);
        }
        assert_eq!(frame(&[&timeline; 3], at(70), 18).len(), 18);
    }

    #[test]
    fn the_log_tells_each_change_once() {
        let mut timeline = timeline();
        let done = step("cluster", "succeeded", &[], &[5, 605], None);
        assert_eq!(timeline.record(done.clone()).unwrap(), "cluster/shop  succeeded  create cluster (10m00s)");
        assert_eq!(timeline.record(done), None);
        assert_eq!(timeline.record(step("addon", "pending", &[], &[], None)), None);
        assert!(timeline.record(step("addon", "paused", &[], &[], None)).unwrap().contains("unknown"));
    }

    #[test]
    fn a_failure_keeps_the_clouds_words_and_offers_a_retry_only_if_one_can_help() {
        let text = |retryable| {
            let error =
                json!({"code": "Denied", "message": "No.", "requestId": "r-1", "retryable": retryable, "step": "vpc"});
            ending(&Job { state: State::Failed, error: from_value(error).unwrap(), ..timeline().job }).join("\n")
        };
        assert!(text(true).contains("failed at vpc\n  Denied: No. (request r-1)"));
        assert!(text(true).contains("job retry") && !text(false).contains("job retry"));
    }
}
