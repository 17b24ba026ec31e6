//! A mesh's add-ons for metrics and traces.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::chart::with_chart;
use crate::check::Check;
use crate::syntax::Syntax;
use crate::{ChartChoice, MeshSpec, Values};

/// The storage class that a mesh makes on EKS.
pub const EBS_CLASS: &str = "meshwright-gp3";

/// Short enough to be part of a claim's name.
static CLASS_NAME: Syntax =
    Syntax::new(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", 200, "the name of a storage class, such as premium-rwo");

/// Add-ons that show what goes on in the mesh.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Observability {
    /// The member that runs them. The other members send it their metrics and traces.
    pub member: String,
    /// Prometheus, which holds the metrics of all members. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Prometheus>,
    /// Grafana, with Istio's dashboards. It needs Prometheus. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grafana: Option<MeshAddon>,
    /// Kiali, Istio's console. It needs Prometheus, and a member that is a primary. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kiali: Option<MeshAddon>,
    /// Jaeger, and proxies that send their spans to it. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracing: Option<Tracing>,
    /// The volumes on which Prometheus, Grafana and Jaeger keep their data.
    #[serde(default, skip_serializing_if = "Storage::is_default")]
    pub storage: Storage,
}

/// Volumes for the add-ons' data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = ObservabilityStorage)]
pub struct Storage {
    /// Whether they get volumes. Default: true, except for add-ons that already run without; see `status.resolved`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// A storage class of the member. Changing it deletes the data. Default: on EKS, a class of encrypted gp3 volumes
    /// that the mesh installs with its driver; elsewhere, the cluster's default class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_name: Option<String>,
}

impl Storage {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl Observability {
    /// Prometheus, if it is enabled.
    pub fn prometheus(&self) -> Option<&Prometheus> {
        self.prometheus.as_ref().filter(|prometheus| prometheus.enabled)
    }

    /// Grafana, if it is enabled.
    pub fn grafana(&self) -> Option<&MeshAddon> {
        self.grafana.as_ref().filter(|addon| addon.enabled)
    }

    /// Kiali, if it is enabled.
    pub fn kiali(&self) -> Option<&MeshAddon> {
        self.kiali.as_ref().filter(|addon| addon.enabled)
    }

    /// Tracing, if it is enabled.
    pub fn tracing(&self) -> Option<&Tracing> {
        self.tracing.as_ref().filter(|tracing| tracing.enabled)
    }

    pub(super) fn check(&self, mesh: &MeshSpec, check: &Check<'_>) {
        check.at("member").require(mesh.members.contains_key(&self.member), "must be a member of the mesh");
        check.at("storage").at("className").text(self.storage.class_name.as_deref(), &CLASS_NAME);
        check.at("storage").at("className").require(
            self.storage.class_name.as_deref() != Some(EBS_CLASS),
            "names the class that the mesh makes on EKS only while className is left out; remove the field",
        );
        if let Some(prometheus) = &self.prometheus {
            prometheus.check_chart(&check.at("prometheus"));
        }
        for (field, addon) in [("grafana", &self.grafana), ("kiali", &self.kiali)] {
            if let Some(addon) = addon {
                addon.check_chart(&check.at(field));
            }
        }
        if let Some(tracing) = &self.tracing {
            tracing.check_chart(&check.at("tracing"));
        }
        let primary = mesh.members.get(&self.member).map(|member| member.primary(&self.member));
        if let Some(primary) = primary.filter(|primary| *primary != self.member && self.kiali().is_some()) {
            check
                .at("kiali")
                .fault(format!("must run in a member with its own istiod; set member to {primary}, or disable kiali"));
        }
        if self.prometheus().is_none() && check.has_intact(&["prometheus"]) {
            for (field, addon) in [("grafana", self.grafana()), ("kiali", self.kiali())] {
                check.at(field).require(addon.is_none(), "needs Prometheus; enable prometheus too");
            }
        }
    }
}

with_chart! {
    /// An add-on and its Helm chart.
    pub struct MeshAddon {
        /// Whether to install it. Default: true.
        #[serde(default = "default_enabled")]
        pub enabled: bool,
    }
}

with_chart! {
    /// Prometheus: a server in one member, and in each other member an agent that sends to it. Its chart must be
    /// 28.0.0 or later.
    pub struct Prometheus {
        /// Whether to install it. Default: true.
        #[serde(default = "default_enabled")]
        pub enabled: bool,
        /// Helm values for the agents, as `values` are for the server alone. Default: none.
        #[serde(default)]
        #[schema(value_type = Object)]
        pub agent_values: Values,
    }
}

impl Prometheus {
    pub fn agent_chart(&self) -> ChartChoice<'_> {
        ChartChoice { values: &self.agent_values, ..self.chart() }
    }
}

with_chart! {
    /// Distributed tracing, with Jaeger and its chart.
    pub struct Tracing {
        /// Whether to install it. Default: true.
        #[serde(default = "default_enabled")]
        pub enabled: bool,
        /// The share of requests that start a trace, from 0 to 100 in steps of 0.01. Default: 1.
        #[serde(default = "default_sampling_percent")]
        #[schema(minimum = 0, maximum = 100)]
        pub sampling_percent: f64,
    }
}

fn default_enabled() -> bool {
    true
}

fn default_sampling_percent() -> f64 {
    1.0
}
