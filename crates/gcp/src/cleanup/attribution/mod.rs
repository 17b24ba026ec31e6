//! Tells which parts of load balancers, and which firewall rules, were made for one cluster. No I/O.
//!
//! Few of them say whose they are. The first [marks](super::marks) come from the cluster's [traces](super::traces),
//! and from firewall rules, which target a tag with the cluster's id in it. Links between the parts give the others.

use std::collections::{BTreeMap, BTreeSet};

use meshwright_provider::lifetime::Lifetime;
use serde::{Deserialize, Serialize};

use super::marks;
use super::marks::{GATEWAY, MULTI_CLUSTER_GATEWAY};
use super::parts::{CERTIFICATES, Part, Parts, collection_of};
use crate::rest::list;

/// The cluster, which is gone by now.
pub(super) struct Subject<'a> {
    /// The end of its path.
    pub path: String,
    /// GKE's ids of it. A repair may have made it again.
    pub ids: Vec<String>,
    /// Its uids of `kube-system`, if all are known.
    pub uids: Option<BTreeSet<String>>,
    /// The marks of what held only other machines than its own.
    pub strangers: BTreeSet<String>,
    /// The paths of the certificates that it told of.
    pub certificates: BTreeSet<String>,
    pub lifetime: Lifetime,
    pub region: &'a str,
    pub network: &'a str,
    pub owns_network: bool,
    /// Whether the network is another project's.
    pub is_in_shared_vpc: bool,
}

/// What has been learnt. It is stored, as it must outlast the resources that gave it away.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Clues {
    pub marks: BTreeSet<String>,
    /// The identities of parts that have no mark.
    pub claimed: BTreeSet<String>,
}

pub(super) struct Verdict {
    /// Paths, in the order in which to delete them.
    pub doomed: Vec<String>,
    /// The paths of what was made for the cluster, but serves others too.
    pub kept: BTreeSet<String>,
}

pub(super) fn attribute(cluster: &Subject, clues: &mut Clues, parts: &Parts, rules: &[Part]) -> Verdict {
    let is_other_clusters = |rule: &Part| rule.name().starts_with("gke-") && !cluster.has_gkes_rule(rule);
    let is_alone = cluster.owns_network && !rules.iter().any(is_other_clusters);
    let mut attribution = Attribution { cluster, clues, parts, is_alone };
    attribution.learn_marks(rules);
    let mut kept = attribution.claim_multi_cluster_gateways();
    attribution.claim_certificates();

    let (ours, others): (Vec<_>, Vec<_>) = parts.iter().partition(|part| attribution.made_part(part));
    let is_fleet_left = others.iter().any(|part| part.is_multi_cluster());
    let held: BTreeSet<_> = parts.reached_from(others).into_iter().map(Part::path).collect();
    let is_held = |part: &&Part| held.contains(part.path()) || part.users().any(|user| !attribution.made(user));
    let (held, free): (Vec<_>, Vec<_>) = ours.into_iter().partition(is_held);
    let (shared, blocked): (Vec<_>, Vec<_>) = held.into_iter().partition(|part| part.is_reusable());
    let path = |part: &Part| part.path().to_owned();
    kept.extend(shared.into_iter().map(path));

    // What is blocked comes last, so that it keeps nothing else alive. The cloud's refusal names the blocker.
    let rules = rules.iter().filter(|rule| attribution.made_rule(rule, is_fleet_left));
    Verdict { doomed: free.into_iter().chain(rules).chain(blocked).map(path).collect(), kept }
}

struct Attribution<'a> {
    cluster: &'a Subject<'a>,
    clues: &'a mut Clues,
    parts: &'a Parts,
    /// Whether the network is the cluster's own and holds no other, so that all that a controller put there is its.
    is_alone: bool,
}

impl Attribution<'_> {
    fn learn_marks(&mut self, rules: &[Part]) {
        let contested = self.contested_marks(rules);
        let by_rule = rules.iter().filter(|rule| self.made_rule(rule, true)).flat_map(|rule| &rule.marks);
        let by_rule: Vec<_> = by_rule.cloned().collect();
        self.clues.marks.extend(by_rule);
        self.clues.marks.retain(|mark| !contested.contains(mark));
        loop {
            let parts = self.parts.iter().filter(|part| self.made_part(part) || self.leads_only_to_ours(part));
            let parts = parts.flat_map(|part| [part].into_iter().chain(self.sole_backend(part)));
            let is_new = |mark: &&String| {
                [&contested, &self.cluster.strangers, &self.clues.marks].iter().all(|it| !it.contains(*mark))
            };
            let learnt: Vec<_> = parts.flat_map(|part| &part.marks).filter(is_new).cloned().collect();
            if learnt.is_empty() {
                return;
            }
            self.clues.marks.extend(learnt);
        }
    }

    /// Those that are another cluster's, perhaps as well: after a copy of `ingress-uid`, or by chance if it is a
    /// Gateway's short one.
    fn contested_marks(&self, rules: &[Part]) -> BTreeSet<String> {
        let parts = self.parts.iter().filter(|part| self.cluster.is_named_by(part) == Some(false));
        let rules = rules.iter().filter(|rule| targets_nodes(rule, |tag| !self.cluster.has_tag(tag)));
        // The target pool of a dead controller may list only machines that are long gone.
        let by_machines = self.cluster.strangers.iter().filter(|mark| !marks::is_service(mark));
        parts.chain(rules).flat_map(|part| &part.marks).chain(by_machines).cloned().collect()
    }

    /// One link is not enough, as users add the groups of one cluster to the backend services of another.
    fn leads_only_to_ours(&self, part: &Part) -> bool {
        let mut used = part.backends();
        if used.is_empty() {
            used = self.parts.used_by(part).map(Part::path).filter(|it| collection_of(it) != CERTIFICATES).collect();
        }
        part.was_made_in(self.cluster.lifetime) && !used.is_empty() && used.iter().all(|path| self.made(path))
    }

    /// One of a backend service's groups, if they are all of one cluster.
    fn sole_backend<'p>(&'p self, part: &Part) -> Option<&'p Part> {
        let groups: Vec<_> = part.backends().into_iter().map(|path| self.parts.get(path)).collect::<Option<_>>()?;
        groups.first().copied().filter(|first| groups.iter().all(|group| group.marks == first.marks))
    }

    /// Those that the cluster configured, unless they serve other clusters: another member may take them over.
    /// Gives the fronts of the latter.
    fn claim_multi_cluster_gateways(&mut self) -> BTreeSet<String> {
        let mut gateways = BTreeMap::<_, Vec<_>>::new();
        for part in self.parts.iter().filter(|part| part.is_multi_cluster()) {
            if self.cluster.is_named_by(part) == Some(true) && part.was_made_in(self.cluster.lifetime) {
                gateways.entry(part.object_path()).or_default().push(part);
            }
        }
        let mut kept = BTreeSet::new();
        for front in gateways.into_values() {
            let whole = self.parts.reached_from(front.iter().copied());
            if whole.iter().flat_map(|part| part.backends()).all(|group| self.made(group)) {
                let own = whole.iter().filter(|part| part.is_multi_cluster());
                self.clues.claimed.extend(own.map(|part| part.identity()));
            } else {
                kept.extend(front.iter().map(|part| part.path().to_owned()));
            }
        }
        kept
    }

    fn claim_certificates(&mut self) {
        let used = self.parts.iter().filter(|part| self.made_part(part)).flat_map(|part| self.parts.used_by(part));
        let managed = used.filter(|part| marks::is_managed_certificate(part.name()));
        let told = self.cluster.certificates.iter().filter_map(|path| self.parts.get(path));
        let identities: Vec<_> = managed.chain(told).map(Part::identity).collect();
        self.clues.claimed.extend(identities);
    }

    fn made(&self, path: &str) -> bool {
        self.parts.get(path).is_some_and(|part| self.made_part(part))
    }

    fn made_part(&self, part: &Part) -> bool {
        if !part.was_made_in(self.cluster.lifetime) {
            return false;
        }
        if part.marks.is_empty() {
            return self.clues.claimed.contains(&part.identity()) && self.cluster.is_named_by(part) != Some(false);
        }
        let is_in_own_network = self.is_alone && part.network() == self.cluster.network;
        self.cluster.is_named_by(part).unwrap_or_else(|| self.has_our_mark(part) || is_in_own_network)
    }

    /// Users aim rules of their own at the nodes too. A Gateway's rule targets nothing in particular, and one rule
    /// serves all multi-cluster Gateways, of which some may be left. In a Shared VPC that one is an administrator's.
    fn made_rule(&self, rule: &Part, is_fleet_left: bool) -> bool {
        let is_untargeted = list(&rule.fields, "targetTags").is_empty();
        if is_untargeted && rule.name().starts_with(GATEWAY) {
            self.is_alone || self.has_our_mark(rule)
        } else if is_untargeted && rule.is_multi_cluster() {
            let had_one = self.clues.claimed.iter().any(|it| it.contains(&format!("/{MULTI_CLUSTER_GATEWAY}")));
            let is_in_sight = rule.name().ends_with("-global") || rule.name().ends_with(self.cluster.region);
            self.is_alone || (had_one && is_in_sight && !is_fleet_left && !self.cluster.is_in_shared_vpc)
        } else {
            self.cluster.has_gkes_rule(rule) || (!rule.marks.is_empty() && self.cluster.is_sole_target_of(rule))
        }
    }

    fn has_our_mark(&self, part: &Part) -> bool {
        !part.marks.is_disjoint(&self.clues.marks)
    }
}

impl Subject<'_> {
    /// `None` if the part's description does not tell.
    fn is_named_by(&self, part: &Part) -> Option<bool> {
        let by_uid = || Some(self.uids.as_ref()?.contains(part.cluster_uid()?));
        part.cluster_path().map(|path| path.ends_with(&self.path)).or_else(by_uid)
    }

    fn has_gkes_rule(&self, rule: &Part) -> bool {
        let name = rule.name();
        name.starts_with("gke-") && self.short_ids().any(|id| name.contains(id)) && self.is_sole_target_of(rule)
    }

    fn is_sole_target_of(&self, rule: &Part) -> bool {
        targets_nodes(rule, |tag| self.has_tag(tag))
    }

    fn has_tag(&self, tag: &str) -> bool {
        self.short_ids().any(|id| tag.ends_with(&format!("-{id}-node")))
    }

    fn short_ids(&self) -> impl Iterator<Item = &str> {
        self.ids.iter().filter_map(|id| id.get(..8))
    }
}

/// Whether `rule` is for nothing but nodes whose tag `matches`. GKE tags them `gke-NAME-<start of its id>-node`.
fn targets_nodes(rule: &Part, matches: impl Fn(&str) -> bool) -> bool {
    let is_match = |tag: &str| tag.starts_with("gke-") && tag.ends_with("-node") && matches(tag);
    let tags = list(&rule.fields, "targetTags");
    !tags.is_empty() && tags.iter().all(|tag| tag.as_str().is_some_and(is_match))
}

#[cfg(test)]
mod tests;
