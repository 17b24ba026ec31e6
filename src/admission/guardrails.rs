//! Holds each write to the guardrails of its objects' team.
//!
//! A write is refused for the breaches that it adds or makes worse. Those that an object has from before a rule was
//! tightened do not stand in the way of its other edits, or it might never be mended or deleted.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use futures::TryStreamExt;
use meshwright_core::blueprint::Need;
use meshwright_core::caller::{Caller, Role};
use meshwright_core::object::Object;
use meshwright_core::settings::Settings;
use meshwright_spec::{DocumentKind, Guardrails, Invalid, Kind, Spec, TeamSpec, ValidationError};
use meshwright_store::{StoreError, definitions, documents, locks, members};
use sqlx::{PgConnection, PgExecutor};

use super::error::in_document;
use super::{AdmissionError, Result};
use crate::guardrails::{Breach, Context, Rule, most_nodes};
use crate::reconcile::needs;

/// An object that a write gives a new spec.
pub(super) struct Edit<'a> {
    /// Its document's place in the request.
    pub position: usize,
    pub before: Option<&'a Object>,
    pub after: &'a Object,
}

fn lock_name(team: &str) -> String {
    format!("guardrails/{team}")
}

/// Waits for the writes that have found the team without a document, and so without a row to lock.
pub(super) async fn lock_for_change(db: &mut PgConnection, team: &str) -> Result<()> {
    Ok(locks::take(db, &[lock_name(team)]).await?)
}

/// The last check of a write. From here to their end, the writes of a team with guardrails take turns, so each
/// counts what all those before it have committed.
pub(super) async fn check(db: &mut PgConnection, settings: &Settings, edits: &[Edit<'_>]) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    let teams: Vec<_> = edits.iter().map(|edit| edit.after.team.as_str()).collect();
    locks::share(db, &Vec::from_iter(teams.iter().copied().map(lock_name))).await?;

    let mut faults = Vec::new();
    for team in meshwright_runtime::turns::wait_for_locks(definitions::lock_teams(db, &teams)).await? {
        let rules = team.typed_spec::<TeamSpec>()?.guardrails;
        let own: Vec<_> = edits.iter().filter(|edit| edit.after.team == team.name).collect();
        for edit in &own {
            let context = context(db, settings, &rules, edit.after).await?;
            let earlier = edit.before.map(|before| breaches(&context, before)).transpose()?.unwrap_or_default();
            let mut added = breaches(&context, edit.after)?;
            added.retain(|breach| !earlier.iter().any(|earlier| breach.is_within(earlier)));
            faults.extend(in_document(edit.position, added.iter().map(|breach| breach.fault(&team.name)).collect()));
        }
        for (rule, fault) in excesses(db, &team.name, &rules).await? {
            if let Some(edit) = first_to_add(rule, &own)? {
                faults.extend(in_document(edit.position, vec![fault]));
            }
        }
    }
    refuse(faults)
}

/// How the team's objects stand against `rules`, for whoever has just written those.
pub(super) async fn survey(
    db: &mut PgConnection,
    settings: &Settings,
    team: &str,
    rules: &Guardrails,
) -> Result<Vec<String>> {
    let mut warnings = Vec::from_iter(excesses(db, team, rules).await?.into_iter().map(|(_, fault)| fault.message));
    for object in documents::of_team(&mut *db, team).await?.iter().filter(|object| object.deleted_at.is_none()) {
        let found = breaches(&context(db, settings, rules, object).await?, object)?;
        warnings.extend(found.iter().map(|breach| format!("{} {}: {}", object.kind, object.name, breach.fault(team))));
    }
    Ok(warnings)
}

/// The expiry that `object` may have in place of `wanted`. A renewal `settles_for_less`, and an extension is refused.
pub(super) async fn limit_expiry(
    db: &mut PgConnection,
    object: &Object,
    wanted: DateTime<Utc>,
    settles_for_less: bool,
) -> Result<DateTime<Utc>> {
    let Some(longest) = rules_of(db, &object.team).await?.max_lifetime else { return Ok(wanted) };
    let end = TimeDelta::from_std(longest.0).ok().and_then(|longest| object.created_at.checked_add_signed(longest));
    let latest = end.max(object.expires_at).filter(|_| end.is_some()).unwrap_or(wanted);
    if wanted > latest && !settles_for_less {
        let problem =
            format!("the maximum lifetime is {longest}, so the object must expire by {}", latest.format("%FT%TZ"));
        refuse(vec![Rule::MaxLifetime.fault(&object.team, "", problem)])?;
    }
    Ok(wanted.min(latest))
}

/// What is orphaned runs on, and is no longer counted or deleted in time. So only an admin may.
pub(super) async fn check_orphaning(db: &mut PgConnection, caller: &Caller, team: &str) -> Result<()> {
    let rules = rules_of(db, team).await?;
    let evaded = [
        rules.max_clusters.map(|_| Rule::MaxClusters),
        rules.max_nodes.map(|_| Rule::MaxNodes),
        rules.max_lifetime.map(|_| Rule::MaxLifetime),
    ];
    let problem = "needs the role admin, as the resources would keep running outside the team's limits";
    let faults = evaded.into_iter().flatten().map(|rule| rule.fault(team, "orphan", problem));
    if caller.role == Role::Admin { Ok(()) } else { refuse(faults.collect()) }
}

/// A delete that is stopped leaves the object in the cloud for good.
pub(super) async fn check_stopping_delete(db: &mut PgConnection, caller: &Caller, team: &str) -> Result<()> {
    if caller.role == Role::Admin || rules_of(db, team).await?.max_lifetime.is_none() {
        return Ok(());
    }
    refuse(vec![Rule::MaxLifetime.fault(team, "", "only an admin may cancel a delete")])
}

fn refuse(faults: Vec<ValidationError>) -> Result<()> {
    if faults.is_empty() { Ok(()) } else { Err(AdmissionError::Guardrails(Invalid { faults })) }
}

async fn rules_of(db: impl PgExecutor<'_>, team: &str) -> Result<Guardrails> {
    match definitions::find(db, DocumentKind::Team, team, None).await? {
        Some(document) => Ok(document.typed_spec::<TeamSpec>()?.guardrails),
        None => Ok(Guardrails::default()),
    }
}

async fn context<'a>(
    db: &mut PgConnection,
    settings: &'a Settings,
    rules: &'a Guardrails,
    object: &Object,
) -> Result<Context<'a>> {
    let mut context = Context { rules, settings, needs_load_balancers: false, members: BTreeMap::new() };
    match object.kind {
        Kind::Cluster => context.needs_load_balancers = needs::of(db, object).await?.contains(&Need::LoadBalancers),
        Kind::Mesh => context.members = members::specs(db, object.uid).await?,
    }
    Ok(context)
}

fn breaches(context: &Context<'_>, object: &Object) -> Result<Vec<Breach>> {
    let lifetime = object.expires_at.map(|end| (end - object.created_at).to_std().unwrap_or(Duration::ZERO));
    Ok(context.breaches(&object.typed_spec()?, lifetime))
}

/// The limits on the team as a whole that it is over.
async fn excesses(db: &mut PgConnection, team: &str, rules: &Guardrails) -> Result<Vec<(Rule, ValidationError)>> {
    if rules.max_clusters.is_none() && rules.max_nodes.is_none() {
        return Ok(Vec::new());
    }
    let (mut stored, mut clusters, mut nodes) = (documents::clusters_of_team(db, team), 0, 0);
    while let Some(cluster) = stored.try_next().await? {
        clusters += usage(Rule::MaxClusters, &cluster)?;
        nodes += usage(Rule::MaxNodes, &cluster)?;
    }
    let mut found = Vec::new();
    for (rule, total, limit, unit) in [
        (Rule::MaxClusters, clusters, rules.max_clusters, "clusters"),
        (Rule::MaxNodes, nodes, rules.max_nodes, "nodes at full size"),
    ] {
        if let Some(limit) = limit.filter(|limit| total > u64::from(*limit)) {
            let problem = format!("the team would have {total} {unit}, and the limit is {limit}");
            found.push((rule, rule.fault(team, "spec", problem)));
        }
    }
    Ok(found)
}

/// The first of `edits` that takes more, if all together take more than before.
fn first_to_add<'a>(rule: Rule, edits: &[&'a Edit<'a>]) -> Result<Option<&'a Edit<'a>>> {
    let (mut first, mut before, mut after) = (None, 0, 0);
    for edit in edits {
        let old = edit.before.map(|object| usage(rule, object)).transpose()?.unwrap_or_default();
        let new = usage(rule, edit.after)?;
        first = first.or((new > old).then_some(*edit));
        (before, after) = (before + old, after + new);
    }
    Ok(first.filter(|_| after > before))
}

/// Nodes that a spec has given up count until a job has really removed them.
fn usage(rule: Rule, object: &Object) -> Result<u64> {
    if object.kind != Kind::Cluster || rule == Rule::MaxClusters {
        return Ok((object.kind == Kind::Cluster).into());
    }
    let mut most = 0;
    for spec in object.published.spec.iter().chain([&object.spec]) {
        if let Spec::Cluster(cluster) = Spec::from_stored(object.kind, spec).map_err(StoreError::from)? {
            most = most.max(most_nodes(&cluster));
        }
    }
    Ok(most)
}
