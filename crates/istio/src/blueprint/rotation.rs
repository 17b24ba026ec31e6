//! A mesh's roots, and the way from one to the next: trust both, sign with the new, drop the old.
//!
//! The phase follows from the inventory, the requests and the time, so any job goes on where another stopped. Each
//! phase ends in a milestone that comes after every member's trust check. No job waits out the hours between two
//! phases: the mesh is revisited then.

use chrono::{DateTime, SecondsFormat, Utc};
use meshwright_core::blueprint::{Blueprint, Inputs};
use meshwright_core::graph::{Graph, Handle, Input, Key, ResourceKind};
use meshwright_core::inventory::{Entry, Inventory};
use meshwright_core::object::{Finding, ROTATION_PENDING};
use meshwright_provider::milestone::{Milestone, MilestoneOutputs};
use meshwright_spec::{MeshSpec, SecretRef};
use serde::Deserialize;

use super::control_plane::CERTIFICATES;
use crate::resources::{RootCa, RootCaOutputs, stands_alone};

const FIRST_ROOT: &str = "root-ca";
const TRUSTED: &str = "trusted";
const SIGNING: &str = "signing";
const BOTH_ARE_TRUSTED: &str = "every member trusts both roots";
const NEW_ONE_SIGNS: &str = "every istiod signs under the new root";

#[derive(Clone, Debug, PartialEq)]
pub struct Root {
    /// Counts from 1 within the mesh.
    pub serial: u32,
    pub secret_ref: Option<SecretRef>,
}

impl Root {
    pub fn key(&self) -> Key {
        if self.serial == 1 { FIRST_ROOT.into() } else { format!("{FIRST_ROOT}-{}", self.serial).into() }
    }

    fn milestone(&self, name: &str) -> Key {
        format!("{}-{name}", self.key()).into()
    }

    /// From the certificate that signs up to the root, once it has been made.
    pub fn chain(&self, inventory: &Inventory) -> Option<String> {
        serde_json::from_value(inventory.output(&self.key(), "/chain")?).ok()
    }

    /// The root itself in PEM, once it has been made.
    pub fn certificate(&self, inventory: &Inventory) -> Option<String> {
        serde_json::from_value(inventory.output(&self.key(), "/certificate")?).ok()
    }

    /// Those that members may have been given, the oldest first.
    fn made(inventory: &Inventory) -> Vec<Self> {
        let entries = inventory.all().filter(|it| it.kind == RootCa::TRAITS.kind && it.is_wanted());
        let mut roots: Vec<_> = (entries.filter(|entry| entry.outputs().is_some()))
            .filter_map(|entry| {
                let serial = entry.id.key.as_str().rsplit('-').next()?.parse().unwrap_or(1);
                Some(Self { serial, secret_ref: RootCa::deserialize(&entry.config).ok()?.secret_ref })
            })
            .collect();
        roots.sort_by_key(|root| root.serial);
        roots
    }

    fn add_to(&self, graph: &mut Graph, spec: &MeshSpec) -> Handle<RootCaOutputs> {
        let root = RootCa { trust_domain: spec.trust_domain.clone(), secret_ref: self.secret_ref.clone() };
        graph.add(self.key(), root).spec_field("trustDomain", "spec.trustDomain").handle()
    }
}

/// `until` is known once the phase has reached every member, and is when workloads have had time to follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    TrustingBoth { until: Option<DateTime<Utc>> },
    SigningWithNew { until: Option<DateTime<Utc>> },
    AwaitingConfirmation,
    DroppingOld,
}

#[derive(Debug)]
pub struct Roots {
    pub current: Root,
    /// During a rotation: the root that takes over, and how far it has got.
    pub next: Option<(Root, Phase)>,
    /// Whether a member that has left had an intermediate under `current`.
    is_distrusted: bool,
}

/// The roots' parts in a graph.
pub struct Roles {
    pub signer: Handle<RootCaOutputs>,
    /// In PEM.
    pub trusted: Input<String>,
}

impl Roots {
    pub fn of(spec: &MeshSpec, inputs: &Inputs) -> Self {
        let mut made = Root::made(&inputs.inventory).into_iter();
        let current = made.next().unwrap_or_else(|| Root { serial: 1, secret_ref: own_ca(spec) });
        let is_distrusted = inputs.rotation.distrusted_root >= current.serial;
        let is_asked_for = is_distrusted || inputs.rotation.root > current.serial || own_ca(spec) != current.secret_ref;
        // Once made, it may be trusted somewhere, so it is seen through whatever the spec has come to say.
        let next =
            made.next().or_else(|| is_asked_for.then(|| Root { serial: current.serial + 1, secret_ref: own_ca(spec) }));
        let with_phase = |next| {
            let phase = match Phase::of(&next, spec, inputs) {
                Phase::AwaitingConfirmation if is_distrusted => Phase::DroppingOld,
                phase => phase,
            };
            (next, phase)
        };
        Self { current, next: next.map(with_phase), is_distrusted }
    }

    /// The entries of every `cacerts` that `member` may have been given.
    pub fn intermediates<'a>(member: &str, inventory: &'a Inventory) -> impl Iterator<Item = &'a Entry> + use<'a> {
        inventory.incarnations(&format!("{member}/{CERTIFICATES}").into()).filter(|entry| entry.may_be_in_use())
    }

    /// The newest root under which any of `members` may have an intermediate.
    pub fn newest_issuer(&self, members: &[String], inventory: &Inventory) -> &Root {
        let Some((next, phase)) = &self.next else { return &self.current };
        let Some(chain) = next.chain(inventory) else { return &self.current };
        // A longer `rotationWait` can take a rotation back to its first phase.
        let entries = members.iter().flat_map(|member| Self::intermediates(member, inventory));
        let has_signed = entries.flat_map(|it| it.possible_configs()).any(|it| it["issuerChain"] == chain.as_str());
        if has_signed || !matches!(phase, Phase::TrustingBoth { .. }) { next } else { &self.current }
    }

    pub(super) fn add_to(&self, graph: &mut Graph, spec: &MeshSpec) -> Roles {
        let (new, phase) = match &self.next {
            Some((only, Phase::DroppingOld)) => return Roles::alone(only.add_to(graph, spec)),
            None => return Roles::alone(self.current.add_to(graph, spec)),
            Some((new, phase)) => (new.add_to(graph, spec), phase),
        };
        let old = self.current.add_to(graph, spec);
        if let Phase::TrustingBoth { .. } = phase {
            return Roles { trusted: Input::concat([old.certificate(), new.certificate()]), signer: old };
        }
        // The new root is listed twice, as in Istio's own test of a rotation. The changed bundle is the only sign
        // that istiod has loaded its new intermediate, and it makes proxies ask for new certificates.
        Roles { trusted: Input::concat([old.certificate(), new.certificate(), new.certificate()]), signer: new }
    }

    /// Ends the phase after `checks`, which show what each member trusts, and says where the rotation stands.
    pub(super) fn conclude(&self, graph: &mut Graph, blueprint: &mut Blueprint, spec: &MeshSpec, checks: &[Key]) {
        blueprint.conditions.insert(ROTATION_PENDING.to_owned(), vec![self.finding().into()]);
        let Some((new, phase)) = &self.next else { return };
        if new.secret_ref != own_ca(spec) {
            let warning = "a root rotation is under way: the change to rootCa starts another once that has ended";
            blueprint.warnings.push(warning.to_owned());
        } else if self.is_distrusted {
            let warning = "the intermediate of a member that has left is trusted until the root rotation has ended; a \
                           shorter certificates.rotationWait ends it sooner";
            blueprint.warnings.push(warning.to_owned());
        } else if *phase == (Phase::TrustingBoth { until: None }) {
            let warning =
                "the root rotates in phases, of which this is the first; the old root stays until you confirm";
            blueprint.warnings.push(warning.to_owned());
        }
        let milestone = |meaning: &str| Milestone { meaning: meaning.to_owned() };
        let (name, meaning, until) = match *phase {
            Phase::TrustingBoth { until } => (TRUSTED, BOTH_ARE_TRUSTED, until),
            Phase::SigningWithNew { until } => (SIGNING, NEW_ONE_SIGNS, until),
            Phase::AwaitingConfirmation => (SIGNING, NEW_ONE_SIGNS, None),
            Phase::DroppingOld => return,
        };
        // The first stays through the second phase, so that a job which stops in that does not start over.
        graph.add(new.milestone(TRUSTED), milestone(BOTH_ARE_TRUSTED));
        graph.add(new.milestone(name), milestone(meaning)).after_all(checks.to_vec());
        blueprint.revisit_by(until);
    }

    pub fn finding(&self) -> Finding {
        let waiting = |done, until: DateTime<Utc>| {
            format!("{done}; workloads have until {} to renew", until.to_rfc3339_opts(SecondsFormat::Secs, true))
        };
        let (reason, message) = match self.next.as_ref().map(|(_, phase)| *phase) {
            None => ("OneRoot", "no root rotation is under way".to_owned()),
            Some(Phase::TrustingBoth { until }) => (
                "TrustingBothRoots",
                until.map_or("the members are being given the new root".to_owned(), |until| {
                    waiting(BOTH_ARE_TRUSTED, until)
                }),
            ),
            Some(Phase::SigningWithNew { until }) => (
                "SigningWithNewRoot",
                until.map_or("the primaries are being given intermediates of the new root".to_owned(), |until| {
                    waiting(NEW_ONE_SIGNS, until)
                }),
            ),
            Some(Phase::AwaitingConfirmation) => (
                "AwaitingConfirmation",
                "the old root is still trusted; once nothing relies on it, drop it with \
                 `meshwright rotate root NAME --confirm`"
                    .to_owned(),
            ),
            Some(Phase::DroppingOld) => ("DroppingOldRoot", "the old root is being taken from the members".to_owned()),
        };
        Finding { holds: self.next.is_some(), reason: reason.to_owned(), message }
    }
}

impl Roles {
    fn alone(root: Handle<RootCaOutputs>) -> Self {
        Self { trusted: root.certificate(), signer: root }
    }
}

impl Phase {
    fn of(new: &Root, spec: &MeshSpec, inputs: &Inputs) -> Self {
        let end_of_wait = |name| {
            let outputs = inputs.inventory.current(&new.milestone(name))?.outputs()?;
            Some(MilestoneOutputs::deserialize(outputs).ok()?.reached_at + spec.certificates.rotation_wait.0)
        };
        let is_over = |until: Option<DateTime<Utc>>| until.is_some_and(|until| until <= inputs.now);
        let (trusted, signing) = (end_of_wait(TRUSTED), end_of_wait(SIGNING));
        if inputs.rotation.confirmed_root >= new.serial {
            Self::DroppingOld
        } else if is_over(signing) || stands_alone(&inputs.inventory, &new.key()) {
            Self::AwaitingConfirmation
        } else if signing.is_some() || is_over(trusted) {
            Self::SigningWithNew { until: signing }
        } else {
            Self::TrustingBoth { until: trusted }
        }
    }
}

fn own_ca(spec: &MeshSpec) -> Option<SecretRef> {
    spec.root_ca.as_ref().map(|own| own.secret_ref.clone())
}
