//! Writing and deleting teams, templates and hooks.

use meshwright_core::caller::{Caller, Role};
use meshwright_core::graph::Impact;
use meshwright_core::plan;
use meshwright_core::plan::{Change, ChangeAction, Consequence, ConsequenceType, Preview};
use meshwright_provider::Services;
use meshwright_spec::{
    Definition, DefinitionSpec, DocumentKind, HookSpec, PatternBudget, TemplateSpec, ValidationError,
};
use meshwright_store::definitions::Stored;
use meshwright_store::{definitions, documents, locks};
use serde_json::{Value, json};
use sqlx::{PgConnection, PgExecutor};

use super::error::in_document;
use super::review::{Decision, Options, Outcome};
use super::{
    AdmissionError, Identity, Precondition, Result, guardrails, lock_name, precondition, review, revision, secrets,
};
use crate::admission::Rights;

/// A definition, and its place among the documents of its request.
pub(super) type Placed = (usize, Definition);

/// One definition's part in a write.
#[derive(Debug)]
pub struct Defined {
    /// As the write leaves it or, if it is deleted, as it was.
    pub definition: Stored,
    pub outcome: Outcome,
    pub plan: Preview,
    /// Its place among the documents of the request, if it was one.
    pub position: Option<usize>,
}

impl Defined {
    fn new(before: Option<&Stored>, definition: Stored, outcome: Outcome, position: Option<usize>) -> Self {
        let is_deleted = outcome == Outcome::Deleted;
        let action = match outcome {
            Outcome::Created => Some(ChangeAction::Create),
            Outcome::Updated => Some(ChangeAction::Update),
            Outcome::Deleted => Some(ChangeAction::Delete),
            Outcome::Relabelled | Outcome::Unchanged | Outcome::Restarted => None,
        };
        let change = action.map(|action| Change {
            resource: definition.name.as_str().into(),
            kind: definition.kind.as_str().to_lowercase(),
            stage: String::new(),
            action,
            impact: if is_deleted { Impact::Destructive } else { Impact::None },
            reason: String::new(),
            diff: plan::diff(
                before.map_or(&Value::Null, |old| &old.spec),
                if is_deleted { &Value::Null } else { &definition.spec },
            ),
        });
        let mut plan = Preview::new(Vec::from_iter(change), Vec::new());
        let state = json!([definition.kind, definition.name, outcome]);
        precondition::bind(&mut plan, (before, &definition), &state);
        Self { definition, outcome, plan, position }
    }
}

/// A definition that the caller may not see does not exist for them.
pub async fn find(db: impl PgExecutor<'_>, caller: &Caller, kind: DocumentKind, name: &str) -> Result<Stored> {
    let found = definitions::find(db, kind, name, caller.confined_to()).await?;
    found.ok_or_else(|| AdmissionError::NoSuchObject(kind, name.to_owned()))
}

pub async fn delete(
    services: &Services,
    caller: &Caller,
    (kind, name): (DocumentKind, &str),
    identity: Identity,
    precondition: &Precondition,
    options: &Options,
) -> Result<Decision> {
    let mut tx = services.store.pool().begin().await?;
    locks::take(&mut tx, &[lock_name(kind, name)]).await?;
    let found = find(&mut *tx, caller, kind, name).await?;
    precondition.check(kind, name, Some(&found))?;
    identity.check(kind, name, Some(&found))?;
    let removed = remove(&mut tx, caller, found).await?;
    review::conclude(tx, services, (Vec::new(), vec![removed]), options).await
}

/// A team's guardrails and templates are what it is held to, so they are not its own to write.
fn check_may_write(caller: &Caller, kind: DocumentKind) -> Result<()> {
    if kind == DocumentKind::Hook { Ok(()) } else { caller.require(Role::Admin, &format!("writing a {kind}")) }
}

/// The caller holds the lock of its name.
pub(super) async fn write(
    db: &mut PgConnection,
    caller: &Caller,
    (position, definition): &Placed,
    precondition: &Precondition,
    set: Option<&str>,
) -> Result<Defined> {
    let (kind, metadata) = (definition.kind, &definition.metadata);
    check_may_write(caller, kind)?;
    caller.check_may_name(metadata.team.as_deref())?;
    let found = definitions::find(&mut *db, kind, &metadata.name, None).await?;
    if found.as_ref().is_some_and(|found| !caller.sees(&found.team)) {
        return Err(AdmissionError::AlreadyExists(kind, metadata.name.clone()));
    }
    precondition.check(kind, &metadata.name, found.as_ref())?;
    Identity { uid: metadata.uid, generation: metadata.generation }.check(kind, &metadata.name, found.as_ref())?;

    let team = if kind == DocumentKind::Team {
        guardrails::lock_for_change(db, &metadata.name).await?;
        &metadata.name
    } else {
        metadata.team.as_ref().unwrap_or(&caller.team)
    };
    let stored = definitions::put(db, definition, team, set).await?;
    let outcome = match &found {
        None => Outcome::Created,
        Some(old) if old.generation != stored.generation => Outcome::Updated,
        Some(old) if revision(old) != revision(&stored) => Outcome::Relabelled,
        Some(_) => Outcome::Unchanged,
    };
    Ok(Defined::new(found.as_ref(), stored, outcome, Some(*position)))
}

/// The caller holds the lock of its name. The row goes before its users are looked for, which waits for any write
/// that is about to become one.
pub(super) async fn remove(db: &mut PgConnection, caller: &Caller, definition: Stored) -> Result<Defined> {
    check_may_write(caller, definition.kind)?;
    definitions::delete(db, definition.uid).await?;
    let users = users(db, &definition).await?;
    if !users.is_empty() {
        return Err(AdmissionError::InUse { kind: definition.kind, name: definition.name, users });
    }
    Ok(Defined::new(Some(&definition), definition.clone(), Outcome::Deleted, None))
}

async fn hooks_of_template(db: &mut PgConnection, name: &str) -> Result<Vec<Stored>> {
    Ok(definitions::hooks_with(db, None, &json!({"template": name})).await?)
}

/// What would be left without its guardrails, its template, or anything to delete it.
async fn users(db: &mut PgConnection, Stored { kind, name, team, .. }: &Stored) -> Result<Vec<String>> {
    let (mut objects, hooks) = match kind {
        DocumentKind::Template => (Vec::new(), hooks_of_template(db, name).await?),
        DocumentKind::Hook => (documents::in_sets(db, &super::prune::sets_of_hook(team, name)).await?, Vec::new()),
        _ => (documents::of_team(&mut *db, team).await?, definitions::hooks_with(db, Some(team), &json!({})).await?),
    };
    objects.retain(|object| object.deleted_at.is_none());
    let objects = objects.iter().map(|object| format!("{} {}", object.kind, object.name));
    Ok(objects.chain(hooks.iter().map(|hook| format!("{} {}", hook.kind, hook.name))).collect())
}

/// Validates a definition against the database as the write leaves it, and warns of what its change affects.
pub(super) async fn check(
    db: &mut PgConnection,
    services: &Services,
    (position, definition): &Placed,
    Defined { definition: stored, plan, outcome, .. }: &mut Defined,
    patterns: &PatternBudget,
) -> Result<Vec<ValidationError>> {
    let mut faults = Vec::new();
    if definition.metadata.team.as_ref().is_some_and(|team| *team != stored.team) {
        faults.push(ValidationError::new("metadata.team", format!("cannot be changed from {}", stored.team)));
    }
    match &definition.spec {
        _ if !outcome.starts_job() => {}
        DefinitionSpec::Team(team) => {
            plan.warnings = guardrails::survey(db, &services.settings, &stored.name, &team.guardrails).await?;
        }
        DefinitionSpec::Template(_) => {
            for hook in hooks_of_template(db, &stored.name).await? {
                plan.add(environments_follow(&hook));
                let broken = check_template_fits(db, &hook.team, &hook.typed_spec()?, patterns).await?;
                plan.warnings.extend(
                    broken.iter().map(|fault| format!("Hook {} no longer matches the template: {fault}", hook.name)),
                );
            }
        }
        DefinitionSpec::Hook(hook) => {
            plan.add(environments_follow(stored));
            faults.extend(check_template_fits(db, &stored.team, hook, patterns).await?);
            faults.extend(secrets::check_hook(db, services.store.cipher(), &stored.team, hook).await?);
        }
    }
    Ok(in_document(*position, faults).collect())
}

/// Nobody is there to ask when a hook acts, so accepting this plan is the consent.
fn environments_follow(hook: &Stored) -> Consequence {
    let predicate = "will update each environment at its next event and delete it when its pull request closes, \
                     without asking before destructive changes";
    Consequence::new(ConsequenceType::HookEnvironments, Impact::Destructive, (hook.kind, &hook.name), predicate)
}

async fn check_template_fits(
    db: &mut PgConnection,
    team: &str,
    hook: &HookSpec,
    patterns: &PatternBudget,
) -> Result<Vec<ValidationError>> {
    let Some(template) = definitions::find(db, DocumentKind::Template, &hook.template, Some(team)).await? else {
        return Ok(vec![ValidationError::new(
            "spec.template",
            format!("team {team} has no Template named {}", hook.template),
        )]);
    };
    let template: TemplateSpec = template.typed_spec()?;
    let faults = template.objections(&hook.values, patterns, |value| HookSpec::fact_in(value).is_some());
    Ok(faults.into_iter().map(|fault| ValidationError { path: format!("spec.{}", fault.path), ..fault }).collect())
}
