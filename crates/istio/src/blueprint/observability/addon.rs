//! What the add-ons have in common: their charts, addresses and places in the graph.

use std::collections::BTreeMap;

use meshwright_core::blueprint::Blueprint;
use meshwright_core::graph::{Graph, Key};
use meshwright_kube::charts::Upstream;
use meshwright_kube::{GeneratedSecret, HelmRelease, Manifest, charts};
use meshwright_spec::ChartChoice;
use meshwright_spec::observability::Observability;
use serde_json::{Value, json};

use crate::blueprint::NAMESPACE;
use crate::blueprint::site::Installed;

pub struct Addon {
    /// Of its release, Service and service account.
    pub name: &'static str,
    /// Its field in the spec, the outputs and the resolved values.
    pub field: &'static str,
    /// Where it serves people and other add-ons.
    pub port: u16,
    pub chart: Upstream,
    /// None where the chart has its own.
    pub requests: Option<Requests>,
}

pub struct Requests {
    /// The path of the chart's value for its main container's resources.
    value: &'static [&'static str],
    cpu: &'static str,
    memory: &'static str,
}

pub const PROMETHEUS: Addon = Addon {
    name: "prometheus",
    field: "prometheus",
    port: 9090,
    chart: Upstream { name: "prometheus", version: "29.27.0", repository: charts::PROMETHEUS },
    requests: Some(Requests { value: &["server", "resources"], cpu: "200m", memory: "1Gi" }),
};

pub const AGENT: Addon = Addon {
    name: "prometheus-agent",
    requests: Some(Requests { value: &["server", "resources"], cpu: "100m", memory: "256Mi" }),
    ..PROMETHEUS
};

pub const GRAFANA: Addon = Addon {
    name: "grafana",
    field: "grafana",
    port: 3000,
    chart: Upstream { name: "grafana", version: "12.11.1", repository: charts::GRAFANA },
    requests: Some(Requests { value: &["resources"], cpu: "100m", memory: "256Mi" }),
};

pub const KIALI: Addon = Addon {
    name: "kiali",
    field: "kiali",
    port: 20001,
    chart: Upstream { name: "kiali-server", version: "2.29.0", repository: charts::KIALI },
    requests: None,
};

pub const JAEGER: Addon = Addon {
    name: "jaeger",
    field: "tracing",
    port: 16686,
    chart: Upstream { name: "jaeger", version: "4.11.1", repository: charts::JAEGER },
    requests: Some(Requests { value: &["jaeger", "resources"], cpu: "100m", memory: "512Mi" }),
};

impl Addon {
    /// Its address inside the hub.
    pub fn url(&self) -> String {
        url(self.name, self.port)
    }

    /// Its address in a browser, after `kubectl port-forward`.
    pub fn forwarded_url(&self) -> String {
        format!("http://localhost:{}", self.port)
    }
}

pub fn url(service: &str, port: u16) -> String {
    format!("http://{service}.{NAMESPACE}.svc:{port}")
}

pub struct Drawing<'a> {
    pub graph: &'a mut Graph,
    pub blueprint: &'a mut Blueprint,
    pub spec: &'a Observability,
    pub members: &'a BTreeMap<&'a str, Installed<'a>>,
    /// The member that runs the add-ons.
    pub hub: &'a Installed<'a>,
    pub has_requests: bool,
    pub has_volumes: bool,
    pub outputs: Value,
}

impl<'a> Drawing<'a> {
    /// All members but the hub.
    pub fn senders(&self) -> impl Iterator<Item = &'a Installed<'a>> + use<'a> {
        let hub = self.hub.site.name;
        self.members.values().filter(move |member| member.site.name != hub)
    }

    /// The members in which Istio's objects count.
    pub fn primaries(&self) -> impl Iterator<Item = &'a Installed<'a>> + use<'a> {
        self.members.values().filter(|member| member.site.is_primary())
    }

    /// Installs an add-on in the hub, and publishes its address.
    pub fn install(&mut self, addon: &Addon, wanted: ChartChoice<'_>, values: Value, after: Vec<Key>) -> Key {
        self.outputs[addon.field]["address"] = json!(addon.url());
        self.release(self.hub, addon, wanted, values, after)
    }

    pub fn release(
        &mut self,
        at: &Installed,
        addon: &Addon,
        wanted: ChartChoice<'_>,
        mut values: Value,
        after: Vec<Key>,
    ) -> Key {
        if let Some(Requests { value, cpu, memory }) = addon.requests.as_ref().filter(|_| self.has_requests) {
            value.iter().fold(&mut values, |values, key| &mut values[key])["requests"] =
                json!({ "cpu": cpu, "memory": memory });
        }
        let (mesh, field) = (at.site.mesh, format!("observability.{}", addon.field));
        let chart = addon.chart.choose(wanted, &field, self.blueprint, mesh.inputs, mesh.settings);
        self.blueprint.resolve(&format!("{field}.version"), &chart.version);
        self.blueprint.resolve(&format!("{field}.repository"), &chart.repository);
        let release = HelmRelease {
            cluster: at.site.cluster.clone(),
            namespace: NAMESPACE.to_owned(),
            name: addon.name.to_owned(),
            chart,
            values: charts::overlay(values, [wanted.values]),
        };
        let key = key(at, addon.name);
        self.graph.add(key.clone(), release).after_all(at.control_plane.clone()).after_all(after);
        key
    }

    /// Adds an object of `istio-system`.
    pub fn object(&mut self, at: &Installed, (api, kind): (&str, &str), name: &str, spec: Value, after: &[Key]) -> Key {
        let metadata = json!({ "namespace": NAMESPACE, "name": name });
        let object = json!({ "apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec });
        let key = key(at, &format!("{}/{name}", kind.to_lowercase()));
        let manifest = Manifest { cluster: at.site.cluster.clone(), object };
        self.graph.add(key.clone(), manifest).after_all(at.control_plane.iter().chain(after).cloned());
        key
    }

    /// Adds a Secret with one random entry to the hub.
    pub fn secret(&mut self, name: &str, random_key: &str, plain: &[(&str, &str)]) -> Key {
        let secret = GeneratedSecret {
            cluster: self.hub.site.cluster.clone(),
            namespace: NAMESPACE.to_owned(),
            name: name.to_owned(),
            random_key: random_key.to_owned(),
            plain: plain.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect(),
        };
        let key = key(self.hub, &format!("secret/{name}"));
        self.graph.add(key.clone(), secret).after_all(self.hub.control_plane.clone());
        key
    }
}

pub fn key(at: &Installed, part: &str) -> Key {
    at.site.key(&format!("observability/{part}"))
}
