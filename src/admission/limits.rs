//! Holds a request to the limits on what its parts come to together, before the cost is paid.
//!
//! A request for one object may also be as large as that object is already, so none is stranded by a lower limit.

use std::collections::BTreeMap;

use meshwright_core::blueprint::{Blueprint, StageBudget, UPGRADE_STAGE};
use meshwright_core::caller::Caller;
use meshwright_core::object::Object;
use meshwright_provider::preflight::Subject;
use meshwright_spec::limits::{Limit, PLAN_BYTES, PLAN_NODES, SPECS, STAGED_RESOURCES, STORED_WEIGHT};
use meshwright_spec::{Document, Spec, ValidationError, Volume};
use meshwright_store::footprint::Scope;
use meshwright_store::objects;
use sqlx::PgConnection;

use super::definitions::Placed;
use super::review::Admitted;
use super::{AdmissionError, Result};

/// To copy this many keys and values costs about as much as to plan one resource.
const NODES_PER_RESOURCE: usize = 20;
/// A request is small if this many like it would fit in the limits.
const SMALL: usize = 20;

pub(super) async fn check_documents(
    db: &mut PgConnection,
    caller: &Caller,
    (documents, placed): (&[Document], &[Placed]),
) -> Result<()> {
    let specs = documents.iter().map(|it| Volume::of_spec(&it.spec, &it.raw_spec));
    let mut total: Volume = specs.chain(placed.iter().map(|(_, it)| Volume::of(&it.raw_spec))).sum();
    let mut most = SPECS;
    match (documents, placed) {
        ([only], []) if !total.fits(most) => {
            let stored = objects::find(db, only.kind, &only.metadata.name).await?;
            most = most.max(volume(stored.as_ref().filter(|it| caller.sees(&it.team)))?);
        }
        ([_], []) => {}
        _ => {
            let metadata = documents.iter().map(|it| &it.metadata).chain(placed.iter().map(|(_, it)| &it.metadata));
            total.bytes += metadata.map(|it| text_bytes(&it.annotations)).sum::<usize>();
        }
    }
    AdmissionError::if_any(total.excess(most))
}

fn text_bytes(map: &BTreeMap<String, String>) -> usize {
    map.iter().map(|(key, value)| key.len() + value.len()).sum()
}

fn volume(object: Option<&Object>) -> Result<Volume> {
    let Some(object) = object else { return Ok(Volume::default()) };
    Ok(Volume::of_spec(&object.typed_spec()?, &object.spec))
}

/// The most that the stored objects around a write may weigh after it.
pub(super) struct MaxWeight(i64);

impl MaxWeight {
    /// Fails if they are too much to read even before it.
    pub async fn before(db: &mut PgConnection, scope: &Scope<'_>) -> Result<Self> {
        let weight = scope.weight(db, &[]).await?;
        if scope.named.len() > 1 || scope.pruned_set.is_some() {
            Self(STORED_WEIGHT).require(weight)?;
        }
        Ok(Self(weight.max(STORED_WEIGHT)))
    }

    pub async fn check(&self, db: &mut PgConnection, scope: &Scope<'_>, documents: &[Document]) -> Result<()> {
        let mut members = Vec::new();
        for document in documents {
            if let Spec::Mesh(mesh) = &document.spec {
                members.extend(mesh.members.keys().map(String::as_str));
            }
        }
        self.require(scope.weight(db, &members).await?)
    }

    fn require(&self, weight: i64) -> Result<()> {
        let detail = format!(
            "its objects, with their meshes and all members of those, take {weight} bytes of memory, and the limit is \
             {STORED_WEIGHT}. Send fewer documents at a time, or make the largest specs smaller"
        );
        AdmissionError::if_any(Vec::from_iter((weight > self.0).then(|| Limit::StoredSize.fault("", &detail))))
    }
}

/// What the plans of one request have cost so far.
#[derive(Default)]
pub(super) struct Budget {
    is_one_object: bool,
    /// For each object, the larger of what it was and what it is to be.
    specs: Volume,
    drawn: Volume,
    staged_resources: usize,
}

/// One object's part in a [`Budget`].
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// What one stage costs, in resources.
    load: usize,
    /// Whether the write asks for no more than was accepted before.
    is_exempt: bool,
    grows: bool,
}

impl Budget {
    pub fn new(items: &[Admitted]) -> Self {
        Self { is_one_object: items.len() == 1, ..Self::default() }
    }

    /// Counts an object whose inputs have been read, before the next one's are.
    pub fn add(&mut self, Admitted { object, before, .. }: &Admitted, subject: &Subject) -> Result<Share> {
        let (old, new) = (volume(before.as_ref())?, Volume::of_spec(&subject.spec, &object.spec));
        let own = old.max(new).max(Volume { resources: subject.inputs.inventory.live().count(), ..Volume::default() });
        self.specs = self.specs + own;
        if !self.is_one_object {
            AdmissionError::if_any(self.specs.excess(SPECS))?;
        }
        let is_same = before.as_ref().is_some_and(|before| before.spec == object.spec);
        let shrinks = new.fits(old) && new != old;
        let load = (own.resources + own.nodes / NODES_PER_RESOURCE).max(1);
        Ok(Share {
            load,
            is_exempt: self.is_one_object && (is_same || (shrinks && !old.fits(SPECS))),
            grows: !(self.is_one_object && before.is_some() && new.fits(old)),
        })
    }

    pub fn stages(&self, share: Share) -> StageBudget {
        let most = StageBudget::default();
        let left = STAGED_RESOURCES.saturating_sub(self.staged_resources) / share.load;
        match (share.is_exempt, self.is_one_object) {
            (true, _) => most,
            // Any object can take one hop at a time.
            (false, true) => StageBudget(left.clamp(UPGRADE_STAGE, most.0)),
            (false, false) => StageBudget(left.min(most.0)),
        }
    }

    /// Counts a blueprint before it is planned.
    pub fn add_drawn(&mut self, share: Share, blueprint: &Blueprint) -> Result<(), Vec<ValidationError>> {
        self.staged_resources += share.load * blueprint.stage_cost;
        let nodes = blueprint.stages.last().into_iter().flat_map(|stage| stage.graph.iter());
        self.drawn = self.drawn + nodes.map(|(_, node)| Volume { resources: 1, ..Volume::of(&node.config) }).sum();
        let Volume { nodes, bytes, resources, .. } = self.drawn;
        if !self.is_one_object && resources > SPECS.resources {
            return Err(Volume { resources, ..Volume::default() }.excess(SPECS));
        }
        if (nodes <= PLAN_NODES && bytes <= PLAN_BYTES) || !share.grows {
            return Ok(());
        }
        let detail = format!(
            "the settings of its resources come to {nodes} keys and values and {bytes} bytes, and the limits are \
             {PLAN_NODES} and {PLAN_BYTES}. Send fewer documents at a time, or fewer tags and firewall rules"
        );
        Err(vec![Limit::PlanSize.fault("", &detail)])
    }

    pub fn is_small(&self) -> bool {
        let Volume { nodes, bytes, resources, .. } = self.specs;
        nodes * SMALL <= SPECS.nodes
            && bytes * SMALL <= SPECS.bytes
            && resources.max(self.drawn.resources) * SMALL <= SPECS.resources
            && self.drawn.nodes * SMALL <= PLAN_NODES
    }
}
