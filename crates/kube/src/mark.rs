//! One label or annotation on an object that need not be ours. Deleting it brings back the earlier value.

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Health, Observed, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ObjectRef;
use crate::access::unless_gone;
use crate::connection::Connection;
use crate::object::Fields;

#[derive(Debug, Serialize, Deserialize)]
pub struct Mark {
    pub cluster: Input<ClusterAccess>,
    pub target: ObjectRef,
    pub section: Section,
    pub key: String,
    pub value: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Section {
    Labels,
    Annotations,
}

impl Section {
    fn field(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Annotations => "annotations",
        }
    }
}

/// What an object had before we first wrote to it.
#[derive(Serialize, Deserialize)]
struct Original {
    uid: String,
    value: Option<String>,
}

impl Original {
    /// `None` if we never wrote to this very object.
    fn of(cx: &Context, live: &Value) -> Option<Self> {
        cx.memo::<Self>().filter(|original| original.uid == live.text("/metadata/uid"))
    }
}

impl Mark {
    fn current<'a>(&self, live: &'a Value) -> Option<&'a str> {
        live["metadata"][self.section.field()][&self.key].as_str()
    }

    /// What to go back to, if the value is still one that we wrote.
    fn to_restore(&self, cx: &Context, live: &Value) -> Option<Original> {
        let current = self.current(live)?;
        let is_ours = current == self.value || cx.earlier::<Self>().iter().any(|earlier| earlier.value == current);
        Original::of(cx, live).filter(|original| is_ours && original.value.as_deref() != Some(current))
    }

    async fn write(&self, api: &Connection, live: &Value, value: Option<&str>) -> Result<()> {
        api.amend(live, json!({ "metadata": { self.section.field(): { &self.key: value } } })).await
    }

    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let live = Connection::to(cx, &self.cluster).await?.get(&self.target).await?;
        let id = format!("{}#{}", self.target, self.key);
        Ok(match (live, cx.purpose) {
            (None, Purpose::Converge) => {
                Observed::found(id, Health::Starting(format!("waiting for {} to exist", self.target)))
            }
            (None, _) => Observed::Absent,
            (Some(live), Purpose::Remove) => {
                self.to_restore(cx, &live).map_or(Observed::Absent, |_| Observed::ready(id, ()))
            }
            (Some(live), _) => {
                let field = format!("{}.{}", self.section.field(), self.key);
                Observed::ready(id, ()).with_differences(Difference::between(field, &self.value, self.current(&live)))
            }
        })
    }
}

impl ResourceKind for Mark {
    const TRAITS: Traits = Traits::new("kube/mark", Role::Patch)
        .identity(&["cluster", "target", "section", "key"])
        .rolling(&["value"])
        .impact(Impact::Rolling, Impact::Rolling)
        .on_removal("the label or annotation loses its effect, such as sidecar injection for new pods");
    type Outputs = ();
}

impl Resource for Mark {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }

    async fn update(&self, cx: &Context, _id: &str, _differences: &[Difference]) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get(&self.target).await? else { return Ok(()) };
        if Original::of(cx, &live).is_none() {
            let value = self.current(&live).map(str::to_owned);
            cx.remember(Original { uid: live.text("/metadata/uid").to_owned(), value }).await?;
        }
        self.write(&api, &live, Some(&self.value)).await
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get(&self.target).await? else { return Ok(()) };
        let Some(original) = self.to_restore(cx, &live) else { return Ok(()) };
        self.write(&api, &live, original.value.as_deref()).await
    }
}
