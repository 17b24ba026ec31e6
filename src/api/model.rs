//! The answers to writes and actions.

use axum::Json;
use axum::http::StatusCode;
use meshwright_core::id::JobId;
use meshwright_core::job::{Job, JobState};
use meshwright_core::object::Object;
use meshwright_core::plan::Preview;
use meshwright_spec::DocumentKind;
use serde::Serialize;
use utoipa::ToSchema;

use super::problem::{Problem, Result};
use crate::admission::definitions::Defined;
use crate::admission::{Admitted, Decision, Outcome};

pub type Answer<T> = (StatusCode, Json<T>);

/// A job, and where to follow it.
#[derive(Clone, Serialize, ToSchema)]
pub struct JobLink {
    pub id: JobId,
    pub state: JobState,
    /// The job's path on this service.
    #[schema(examples("/v1/jobs/019b5531-7c40-7d52-9a0e-3f6c1b2a8e47"))]
    pub url: String,
}

impl JobLink {
    pub(super) fn new(id: JobId, state: JobState) -> Self {
        Self { id, state, url: format!("/v1/jobs/{id}") }
    }
}

/// The result of a request for one object. It has a `job`, if its kind has jobs, or on a dry run a `plan`.
#[derive(Clone, Serialize, ToSchema)]
pub struct Receipt {
    pub kind: DocumentKind,
    /// The object's name.
    #[schema(examples("shop"))]
    pub name: String,
    /// The generation of the spec that the job carries.
    pub generation: i64,
    /// Set for writes, and not for actions.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub job: Option<JobLink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub plan: Option<Preview>,
    /// Warnings about a spec that was accepted. A dry run has them in its plan.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Receipt {
    fn of_write(Admitted { object, outcome, plan, .. }: Admitted, committed: bool) -> Self {
        let (job, plan, warnings) = if committed {
            let warnings = plan.map(|plan| plan.warnings).unwrap_or_default();
            (Some(JobLink::new(object.job_id, object.job_state)), None, warnings)
        } else {
            (None, plan, Vec::new())
        };
        let outcome = Some(outcome);
        Self {
            kind: object.kind.into(),
            name: object.name,
            generation: object.generation,
            outcome,
            job,
            plan,
            warnings,
        }
    }

    fn of_definition(Defined { definition, outcome, plan, .. }: Defined, committed: bool) -> Self {
        let (plan, warnings) = if committed { (None, plan.warnings) } else { (Some(plan), Vec::new()) };
        let (kind, name, generation) = (definition.kind, definition.name, definition.generation);
        Self { kind, name, generation, outcome: Some(outcome), job: None, plan, warnings }
    }

    /// The answer to a write of one document.
    pub(super) fn of_only(decision: Decision) -> Result<Answer<Self>> {
        let (status, Json(mut applied)) = Applied::of(decision);
        Ok((status, Json(applied.items.pop().ok_or_else(|| Problem::internal("a write has no result"))?)))
    }

    pub(super) fn of_action(job: Job) -> Answer<Self> {
        let receipt = Self {
            kind: job.kind.into(),
            name: job.name,
            generation: job.generation,
            outcome: None,
            job: Some(JobLink::new(job.id, job.state)),
            plan: None,
            warnings: Vec::new(),
        };
        (StatusCode::ACCEPTED, Json(receipt))
    }

    pub(super) fn of_planned_action(Object { kind, name, generation, .. }: Object, plan: Preview) -> Answer<Self> {
        let (kind, plan) = (kind.into(), Some(plan));
        (StatusCode::OK, Json(Self { kind, name, generation, outcome: None, job: None, plan, warnings: Vec::new() }))
    }
}

/// The result for each document, in the order in which they were sent, and then for each object that was pruned.
#[derive(Clone, Serialize, ToSchema)]
pub struct Applied {
    /// One for each object.
    pub items: Vec<Receipt>,
    /// On a dry run: the digest of all the plans, for `expectPlan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub digest: Option<String>,
}

impl Applied {
    pub(super) fn of(decision: Decision) -> Answer<Self> {
        let committed = decision.committed;
        let started = committed && decision.items.iter().any(|item| item.outcome.starts_job());
        let digest = decision.digest().filter(|_| !committed);
        let mut items = Vec::from_iter(decision.items.into_iter().map(|item| Receipt::of_write(item, committed)));
        for defined in decision.defined {
            items.insert(defined.position.unwrap_or(items.len()), Receipt::of_definition(defined, committed));
        }
        (if started { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(Self { items, digest }))
    }
}
