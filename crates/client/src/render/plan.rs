//! Plans and drift as diffs.

use console::{Style, style};
use meshwright_spec::Kind;
use serde_json::Value;

use super::{clean, count, escaped, object};
use crate::answers::{Applied, Change, Consequence, Difference, Drift};

/// A value up to this long stays on its field's line.
const SHORT: usize = 50;
/// How many unchanged lines are shown on each side of a change in a long value.
const CONTEXT: usize = 2;

pub fn plan(applied: &Applied) -> Vec<String> {
    let mut lines = Vec::new();
    let mut all: Vec<&Change> = Vec::new();
    for receipt in &applied.items {
        let (changes, warnings) =
            receipt.plan.as_ref().map_or((&[][..], &[][..]), |plan| (&plan.changes, &plan.warnings));
        let summary =
            if changes.is_empty() { "no resource changes".to_owned() } else { count(changes.len(), "change") };
        let is_pruned = receipt.outcome.as_deref() == Some("deleted");
        let summary = if is_pruned { format!("will be deleted, {summary}") } else { summary };
        lines.push(format!("{}: {summary}", style(object(&receipt.kind, &receipt.name)).bold()));
        let document = receipt.plan.as_ref().map_or(&[][..], |plan| &plan.document);
        match changes {
            // A definition's one change is to its document, whose diff also has the labels and annotations.
            [only] if !document.is_empty() && receipt.kind.parse::<Kind>().is_err() => {
                lines.extend(change(only, document));
            }
            _ => {
                lines.extend((!document.is_empty()).then(|| format!("  {}", style("~ document").yellow())));
                lines.extend(document.iter().flat_map(|diff| field(&diff.field, &diff.before, &diff.after)));
                lines.extend(changes.iter().flat_map(|it| change(it, &it.diff)));
            }
        }
        lines.extend(receipt.plan.iter().flat_map(|plan| &plan.consequences).map(consequence));
        let warnings = warnings.iter().chain(receipt.warnings.iter().filter(|warning| !warnings.contains(warning)));
        lines.extend(warnings.map(|warning| format!("  {} {}", style("warning:").yellow().bold(), clean(warning))));
        let findings = receipt.plan.iter().flat_map(|plan| &plan.preflight);
        lines.extend(
            findings.map(|finding| format!("  {} {}", style("preflight:").red().bold(), clean(finding.to_string()))),
        );
        lines.push(String::new());
        all.extend(changes);
    }
    let tally = |action| format!("{} to {action}", all.iter().filter(|change| change.action == action).count());
    lines.push(format!("Plan: {}.", ["create", "update", "replace", "delete"].map(tally).join(", ")));
    if let Some(digest) = &applied.digest {
        let mut plans = applied.items.iter().filter_map(|receipt| receipt.plan.as_ref());
        let consent = if plans.any(|plan| plan.needs_allow_destructive) { " --allow-destructive" } else { "" };
        lines.push(format!("To apply exactly this plan, add: --expect-plan {}{consent}", clean(digest)));
    }
    lines
}

fn change(change: &Change, diff: &[Difference]) -> Vec<String> {
    let (sign, colour) = match change.action.as_str() {
        "create" => ("+", Style::new().green()),
        "delete" => ("-", Style::new().red()),
        "replace" => ("±", Style::new().magenta()),
        _ => ("~", Style::new().yellow()),
    };
    let what = colour.apply_to(clean(format!("{sign} {} {}", change.action, change.resource)));
    let impact = impact(&change.impact);
    let stage = change.stage.as_ref().map(|stage| format!(", in stage {stage}")).unwrap_or_default();
    let heading = format!("  {what} {}{impact}", style(clean(format!("({}{stage})", change.kind))).dim());
    std::iter::once(heading)
        .chain(change.reason.iter().map(|reason| format!("      {}", style(clean(format!("# {reason}"))).yellow())))
        .chain(diff.iter().flat_map(|diff| field(&diff.field, &diff.before, &diff.after)))
        .collect()
}

fn consequence(consequence: &Consequence) -> String {
    format!("  {} {}{}", style("!").bold(), clean(&consequence.message), impact(&consequence.impact))
}

fn impact(impact: &str) -> String {
    match impact {
        "none" => String::new(),
        "destructive" => format!(" {}", style("[destructive]").red().bold()),
        other => format!(" {}", style(clean(format!("[{other}]"))).yellow()),
    }
}

pub fn drift(entries: &[Drift]) -> Vec<String> {
    if entries.is_empty() {
        return vec!["No drift.".to_owned()];
    }
    let mut lines = vec!["Drift (wanted → found):".to_owned()];
    for group in entries.chunk_by(|one, next| one.resource == next.resource) {
        let resource = clean(&group[0].resource);
        lines.push(match group[0].missing {
            true => format!("  {}", style(format!("- {resource} is missing")).red()),
            false => format!("  {}", style(format!("~ {resource}")).yellow()),
        });
        let fields = group.iter().filter_map(|entry| Some(field(entry.field.as_ref()?, &entry.wanted, &entry.actual)));
        lines.extend(fields.flatten());
    }
    lines
}

fn field(name: &str, before: &Value, after: &Value) -> Vec<String> {
    let field = format!("      {}:", clean(name));
    let (old, new) = (escaped(&before.to_string()), escaped(&after.to_string()));
    let (old_lines, new_lines) = (lines_of(before), lines_of(after));
    if old.len().max(new.len()) <= SHORT || old_lines.len().max(new_lines.len()) <= 1 {
        return vec![match (before, after) {
            (Value::Null, _) => format!("{field} {}", style(new).green()),
            _ => format!("{field} {} → {}", style(old).red(), style(new).green()),
        }];
    }

    let same = |(old, new): &(&String, &String)| old == new;
    let head = old_lines.iter().zip(&new_lines).take_while(same).count();
    let tail = old_lines[head..].iter().rev().zip(new_lines[head..].iter().rev()).take_while(same).count();
    let (old_end, new_end) = (old_lines.len() - tail, new_lines.len() - tail);
    let parts = [
        (' ', Style::new().dim(), &new_lines[head.saturating_sub(CONTEXT)..head]),
        ('-', Style::new().red(), &old_lines[head..old_end]),
        ('+', Style::new().green(), &new_lines[head..new_end]),
        (' ', Style::new().dim(), &new_lines[new_end..new_end + tail.min(CONTEXT)]),
    ];
    let mut shown = vec![field];
    for (sign, colour, lines) in parts {
        shown
            .extend(lines.iter().map(|line| format!("        {}", colour.apply_to(format!("{sign} {}", clean(line))))));
    }
    shown
}

fn lines_of(value: &Value) -> Vec<String> {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => serde_saphyr::to_string(other).unwrap_or_else(|_| other.to_string()),
    };
    text.lines().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::render::uncoloured;

    #[test]
    fn a_plan_shows_each_change_and_what_it_takes_to_apply() {
        let script = |port| format!("#!/bin/sh\nset -e\numask 077\ncd /srv\nlisten {port}\nwait\nsync\nexit 0");
        let changes = json!([
            {"resource": "addon/dns", "kind": "addon", "action": "create", "impact": "none",
             "diff": [{"field": "name", "before": null, "after": "coredns"}]},
            {"resource": "nodes", "kind": "template", "action": "update", "impact": "rolling",
             "diff": [{"field": "disk", "before": 20, "after": 50},
                      {"field": "userData", "before": script(80), "after": script(443)}]},
            {"resource": "logs", "kind": "log-group", "action": "delete", "impact": "destructive", "diff": [],
             "reason": "its log lines are deleted"},
        ]);
        let applied = json!({"digest": "abc", "items": [
            {"kind": "Cluster", "name": "shop",
             "plan": {"changes": changes, "needsAllowDestructive": true, "warnings": ["open to all"]}},
            {"kind": "Mesh", "name": "shop", "plan": {
                "document": [{"field": "spec.ttl", "before": "8h", "after": "1h"}],
                "changes": [],
                "consequences": [{"impact": "destructive", "message": "Mesh shop will be deleted at noon"}],
            }},
        ]});
        insta::assert_snapshot!(uncoloured(&plan(&serde_json::from_value(applied).unwrap())), @r#"
        cluster/shop: 3 changes
          + create addon/dns (addon)
              name: "coredns"
          ~ update nodes (template) [rolling]
              disk: 20 → 50
              userData:
                  umask 077
                  cd /srv
                - listen 80
                + listen 443
                  wait
                  sync
          - delete logs (log-group) [destructive]
              # its log lines are deleted
          warning: open to all

        mesh/shop: no resource changes
          ~ document
              spec.ttl: "8h" → "1h"
          ! Mesh shop will be deleted at noon [destructive]

        Plan: 1 to create, 1 to update, 0 to replace, 1 to delete.
        To apply exactly this plan, add: --expect-plan abc --allow-destructive
        "#);
    }

    #[test]
    fn drift_is_grouped_by_resource() {
        let entries = json!([
            {"resource": "addon/dns", "missing": true},
            {"resource": "nodes", "missing": false, "field": "min", "wanted": 2, "actual": 0},
            {"resource": "nodes", "missing": false, "field": "max", "wanted": 5, "actual": 9},
        ]);
        insta::assert_snapshot!(uncoloured(&drift(&serde_json::from_value::<Vec<Drift>>(entries).unwrap())), @r"
        Drift (wanted → found):
          - addon/dns is missing
          ~ nodes
              min: 2 → 0
              max: 5 → 9
        ");
    }
}
