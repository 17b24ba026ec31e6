//! The plans of a write. All that they need is read first, so that drawing them needs no database.

use meshwright_core::plan::{Consequence, Preview};
use meshwright_core::settings::Settings;
use meshwright_provider::preflight::Subject;
use meshwright_spec::ValidationError;
use serde_json::json;
use sqlx::PgConnection;

use super::consent::Allowance;
use super::definitions::Defined;
use super::error::in_document;
use super::limits::{Budget, Share};
use super::review::{Admitted, Options, position};
use super::{AdmissionError, Result, consent, consequences, precondition};
use crate::reconcile;

/// What was read for the items of one write, in their order.
pub(super) struct Basis {
    parts: Vec<Part>,
    budget: Budget,
}

#[derive(Default)]
struct Part {
    /// `None` if no plan is to be drawn, or it is known already.
    drawing: Option<Share>,
    /// There if a plan is to be drawn, or a preflight may follow.
    subject: Option<Subject>,
    consequences: Vec<Consequence>,
    allowance: Allowance,
}

impl Basis {
    /// The write has been made, and its new notices given.
    pub async fn read(
        db: &mut PgConnection,
        settings: &Settings,
        items: &mut [Admitted],
        options: &Options,
    ) -> Result<Self> {
        let plan_is_asked_for = options.dry_run || options.expect_plan.is_some();
        let (mut parts, mut budget) = (Vec::new(), Budget::new(items));
        for item in items {
            let mut part = Part::default();
            // A delete must work from any state, even one that cannot be planned.
            item.plan = reconcile::orphaning(db, &item.object).await?;
            if plan_is_asked_for || (item.outcome.starts_job() && item.object.deleted_at.is_none()) {
                let subject = reconcile::subject(db, &item.object).await?;
                part.drawing = Some(budget.add(item, &subject)?).filter(|_| item.plan.is_none());
                part.subject = Some(subject);
            }
            if item.plan.is_some() || part.drawing.is_some() {
                part.consequences = consequences::of(db, settings, item).await?;
            }
            part.allowance = Allowance::read(db, settings, item).await?;
            parts.push(part);
        }
        Ok(Self { parts, budget })
    }

    /// Gives each item its plan. Returns what needs `allowDestructive`.
    pub fn draw(
        &mut self,
        settings: &Settings,
        items: &mut [Admitted],
        defined: &[Defined],
        options: &Options,
    ) -> Result<Vec<String>> {
        let (mut faults, mut losses) = (Vec::new(), Vec::new());
        for (index, (item, part)) in items.iter_mut().zip(&mut self.parts).enumerate() {
            if let (Some(share), Some(subject)) = (part.drawing, &mut part.subject) {
                subject.inputs.stage_budget = self.budget.stages(share);
                let of_document = |found: Vec<ValidationError>| in_document(position(defined, index), found);
                let drawn = reconcile::draw(&item.object, &subject.inputs, settings)?;
                if let Ok(blueprint) = &drawn {
                    self.budget.add_drawn(share, blueprint).or_else(AdmissionError::if_any)?;
                }
                match drawn.and_then(|it| Preview::of(&it, &subject.inputs.inventory, &reconcile::kinds)) {
                    Ok(plan) => item.plan = Some(plan),
                    Err(found) => faults.extend(of_document(found)),
                }
            }
            complete(item, std::mem::take(&mut part.consequences));
            let own = consent::losses(item, &part.allowance, options);
            if let Some(plan) = &mut item.plan {
                plan.needs_allow_destructive = !own.is_empty();
            }
            losses.extend(own);
        }
        AdmissionError::if_any(faults).map(|()| losses)
    }

    pub fn is_small(&self) -> bool {
        self.budget.is_small()
    }

    /// One for each item.
    pub fn into_subjects(self) -> Vec<Option<Subject>> {
        self.parts.into_iter().map(|part| part.subject).collect()
    }
}

/// Makes the item's plan the whole truth.
fn complete(Admitted { object, before, outcome, plan }: &mut Admitted, consequences: Vec<Consequence>) {
    let Some(plan) = plan else { return };
    for consequence in consequences {
        plan.add(consequence);
    }
    let start = before.as_ref().map(|before| (before.expires_at, before.deleted_at));
    let state = json!([object.kind, object.name, outcome, start]);
    precondition::bind(plan, (before.as_ref(), &*object), &state);
}
