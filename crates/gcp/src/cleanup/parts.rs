//! The parts of load balancers in a project, whoever made them, and their links to each other.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use meshwright_provider::Result;
use meshwright_provider::lifetime::Lifetime;
use serde_json::Value;

use super::marks;
use crate::Scope;
use crate::rest::{Rest, annotations, creation_time, list, path_of, text};

#[derive(Clone, Copy)]
enum Reach {
    Global,
    Regional,
    Zonal,
}

const BOTH: &[Reach] = &[Reach::Global, Reach::Regional];

pub const CERTIFICATES: &str = "sslCertificates";
pub const TARGET_POOLS: &str = "targetPools";
pub const ENDPOINT_GROUPS: &str = "networkEndpointGroups";
pub const INSTANCE_GROUPS: &str = "instanceGroups";

/// Each comes before those that it holds on to.
const COLLECTIONS: [(&str, &[Reach]); 14] = [
    ("serviceAttachments", &[Reach::Regional]),
    ("forwardingRules", BOTH),
    ("targetHttpProxies", BOTH),
    ("targetHttpsProxies", BOTH),
    // No controller makes these, but they may use its certificates.
    ("targetSslProxies", &[Reach::Global]),
    (CERTIFICATES, BOTH),
    ("urlMaps", BOTH),
    ("backendServices", BOTH),
    (TARGET_POOLS, &[Reach::Regional]),
    ("healthChecks", BOTH),
    ("httpHealthChecks", &[Reach::Global]),
    (ENDPOINT_GROUPS, &[Reach::Zonal]),
    (INSTANCE_GROUPS, &[Reach::Zonal]),
    ("addresses", BOTH),
];

/// Fields that may hold a link to something that the part does not use.
const NOT_USES: [&str; 5] = ["selfLink", "selfLinkWithId", "users", "usedBy", "description"];

/// Also stands for a firewall rule.
pub struct Part {
    pub fields: Value,
    /// What its controller wrote into its description.
    said: Value,
    /// The one in its name and, for an endpoint group, that of the cluster that it names. Users may choose its name.
    pub marks: BTreeSet<String>,
}

impl From<Value> for Part {
    fn from(fields: Value) -> Self {
        let said = annotations(&fields);
        let in_name = marks::in_name(text(&fields, "name")).map(str::to_owned);
        let marks = in_name.into_iter().chain(said["cluster-uid"].as_str().map(marks::of_cluster_uid)).collect();
        Self { fields, said, marks }
    }
}

impl Part {
    pub fn name(&self) -> &str {
        text(&self.fields, "name")
    }

    pub fn path(&self) -> &str {
        path_of(text(&self.fields, "selfLink"))
    }

    /// Tells it from a later namesake.
    pub fn identity(&self) -> String {
        format!("{}#{}", self.path(), text(&self.fields, "id"))
    }

    pub fn collection(&self) -> &str {
        collection_of(self.path())
    }

    pub fn network(&self) -> &str {
        path_of(text(&self.fields, "network"))
    }

    pub fn was_made_in(&self, lifetime: Lifetime) -> bool {
        creation_time(&self.fields).is_some_and(|time| lifetime.covers(time))
    }

    pub fn is_multi_cluster(&self) -> bool {
        self.name().starts_with(marks::MULTI_CLUSTER_GATEWAY)
    }

    /// The uid of `kube-system` in the cluster that an endpoint group is for.
    pub fn cluster_uid(&self) -> Option<&str> {
        self.said["cluster-uid"].as_str()
    }

    /// The path of the cluster that it was made for. The front of a Gateway has one, and some health checks.
    pub fn cluster_path(&self) -> Option<&str> {
        self.said["k8sCluster"].as_str()
    }

    /// The path of the object in that cluster.
    pub fn object_path(&self) -> Option<&str> {
        self.said["k8sResource"].as_str()
    }

    /// Whether it is of a sort that users pass on to other load balancers for good.
    pub fn is_reusable(&self) -> bool {
        self.marks.is_empty() || ["addresses", "healthChecks", "httpHealthChecks"].contains(&self.collection())
    }

    /// The paths of what uses an address. They have its number, and no link to it.
    pub fn users(&self) -> impl Iterator<Item = &str> {
        list(&self.fields, "users").iter().filter_map(Value::as_str).map(path_of)
    }

    /// The paths of a backend service's groups.
    pub fn backends(&self) -> Vec<&str> {
        list(&self.fields, "backends").iter().map(|backend| path_of(text(backend, "group"))).collect()
    }
}

pub fn collection_of(path: &str) -> &str {
    path.rsplit('/').nth(1).unwrap_or_default()
}

/// In the order in which they can be deleted.
pub struct Parts {
    all: Vec<Part>,
    by_path: HashMap<String, usize>,
}

impl FromIterator<Value> for Parts {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        let all: Vec<_> = items.into_iter().map(Part::from).collect();
        let by_path = all.iter().enumerate().map(|(index, part)| (part.path().to_owned(), index)).collect();
        Self { all, by_path }
    }
}

impl Parts {
    /// Those of the `wanted` collections that are global, in the cluster's region or in any zone.
    pub async fn list(rest: &Rest<'_>, scope: &Scope, wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let path = |name: &str, reach: Reach| match reach {
            Reach::Global => format!("projects/{}/global/{name}", scope.project),
            Reach::Regional => format!("projects/{}/regions/{}/{name}", scope.project, scope.region()),
            Reach::Zonal => format!("projects/{}/aggregated/{name}", scope.project),
        };
        let collections = COLLECTIONS.iter().filter(|(name, _)| wanted(name));
        let paths = collections.flat_map(|(name, reaches)| reaches.iter().map(|reach| path(name, *reach)));
        let mut lists: Vec<_> = paths.map(|path| (path, None)).collect();

        // With so many calls and a throttling cloud, a round in which all of them succeed may never come.
        loop {
            let open = lists.iter_mut().filter(|(_, items)| items.is_none());
            let round = open.map(|(path, items)| async { rest.list(path, None).await.map(|all| *items = Some(all)) });
            let answers = join_all(round).await;
            if answers.iter().all(Result::is_ok) {
                return Ok(lists.into_iter().filter_map(|(_, items)| items).flatten().collect());
            }
            if answers.iter().all(Result::is_err) {
                answers.into_iter().collect::<Result<()>>()?;
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Part> {
        self.all.iter()
    }

    pub fn get(&self, path: &str) -> Option<&Part> {
        self.all.get(*self.by_path.get(path)?)
    }

    pub fn used_by<'p>(&'p self, user: &'p Part) -> impl Iterator<Item = &'p Part> {
        links(&user.fields).into_iter().filter_map(|path| self.get(path))
    }

    /// `users` with all that they use, at any remove.
    pub fn reached_from<'p>(&'p self, users: impl IntoIterator<Item = &'p Part>) -> Vec<&'p Part> {
        let (mut open, mut seen, mut reached) = (Vec::from_iter(users), BTreeSet::new(), Vec::new());
        while let Some(part) = open.pop() {
            if seen.insert(part.path()) {
                open.extend(self.used_by(part));
                reached.push(part);
            }
        }
        reached
    }
}

fn links(value: &Value) -> Vec<&str> {
    match value {
        Value::String(link) if path_of(link) != link => vec![path_of(link)],
        Value::Array(items) => items.iter().flat_map(links).collect(),
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| !NOT_USES.contains(&name.as_str())).flat_map(|it| links(it.1)).collect()
        }
        _ => Vec::new(),
    }
}
