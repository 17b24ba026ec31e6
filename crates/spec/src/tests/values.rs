use super::*;

/// The map that has `value` at `path`, whose keys have spaces between.
fn nested(path: &str, value: &str) -> String {
    path.rsplit(' ').fold(value.to_owned(), |inner, key| format!("{{'{key}': {inner}}}"))
}

#[test]
fn istiods_values_are_refused_in_every_spelling_and_place() {
    for (path, value, words) in [
        ("revision", "canary", "use version"),
        ("revision", "null", "use version"),
        ("revisionTags", "[default]", "use version"),
        ("profile", "ambient", "use injectNamespaces"),
        ("global profile", "ambient", "use injectNamespaces"),
        ("profile", "remote", "use controlPlane"),
        ("profile", "{secretRef: a}", "plain text"),
        ("global tag", "1.29.0", "use version"),
        ("image", "example.com/pilot:1", "imageHub"),
        ("global meshID", "other", "metadata.name"),
        ("global resourceScope", "cluster", "use members"),
        ("global operatorManageWebhooks", "'false'", "injector"),
        ("global caAddress", "ca.example.com", "use rootCa"),
        ("istiodRemote", "{enabled: true}", "use controlPlane"),
        ("env ISTIO_MULTIROOT_MESH", "'false'", "rotation"),
        ("envVarFrom", "[{name: CLUSTER_ID, value: b}]", "members"),
        ("extraContainerArgs", "['--meshConfig=/mine']", "--meshConfig"),
        ("global", "null", "must be a map"),
        ("global multiCluster", "[]", "must be a map"),
        ("meshConfig", "{secretRef: a}", "must be a map"),
        ("env", "null", "must be a map"),
        ("defaults", "{revision: canary}", "without this prefix"),
        ("_internal_defaults_do_not_set", "{revision: canary}", "without this prefix"),
    ] {
        for path in [path.to_owned(), format!("pilot {path}")] {
            let (values, at) = (format!("values: {{istiod: {}}}", nested(&path, value)), path.replace(' ', "."));
            assert_one_fault(mesh(&format!("members: {{a: }}, {values}")), &format!("spec.values.istiod.{at}"), words);
            assert_one_fault(mesh(&format!("members: {{a: {{{values}}}}}")), &format!("a.values.istiod.{at}"), words);
        }
    }
}

#[test]
fn what_contradicts_another_field_is_refused_only_beside_it() {
    let values = |path, value| format!("values: {{istiod: {}}}", nested(path, value));
    for (values, rest, path) in [
        (values("profile", "demo"), "members: {a: , b: {controlPlane: a}}", "istiod.profile"),
        (values("global proxy autoInject", "disabled"), "members: {a: {injectNamespaces: [web]}}", "autoInject"),
        (values("meshConfig accessLogFile", "''"), "members: {a: }, accessLogs: true", "accessLogFile"),
        (
            values("meshConfig enableTracing", "false"),
            "members: {a: }, observability: {member: a, tracing: {}}",
            "enableTracing",
        ),
    ] {
        accepted(mesh(&format!("{values}, members: {{a: }}")));
        assert_one_fault(mesh(&format!("{values}, {rest}")), path, "must");
    }
}

#[test]
fn the_other_charts_are_held_to_what_the_service_sets() {
    let scheme = "service annotations service.beta.kubernetes.io/aws-load-balancer-scheme";
    let gateway = "members: {a: {gateways: {web: {allowCidrs: [10.0.0.0/8], values: VALUES}}}}";
    let east_west = "members: {a: {eastWest: {values: VALUES}}, b: }";
    let base = "members: {a: }, values: {base: VALUES}";
    let addon = |addon| format!("members: {{a: }}, observability: {{member: a, {addon}}}");
    for (spec, path, value, words) in [
        (base, "defaultRevision", "canary", "use version"),
        (base, "global enableReaderRBAC", "false", "account"),
        (gateway, "revision", "canary", "use version"),
        (gateway, "global revision", "canary", "use version"),
        (gateway, "global name", "door", "without `global.`"),
        (gateway, "service type", "{secretRef: a}", "plain text"),
        (gateway, scheme, "internet-facing", "use scheme"),
        (gateway, "service annotations networking.gke.io/load-balancer-type", "null", "use scheme"),
        (gateway, "service annotations", "null", "use scheme"),
        (gateway, "service loadBalancerSourceRanges", "[]", "allowCidrs"),
        (east_west, scheme, "internal", "use scheme"),
        (east_west, "labels istio", "other", "finds the gateway"),
        (east_west, "global networkGatewayPorts tls port", "443", "15443"),
        (&addon("prometheus: {values: VALUES}"), "server service servicePort", "80", "9090"),
        (&addon("prometheus: {agentValues: VALUES}"), "server podLabels", "null", "sidecar"),
        (&addon("prometheus: {}, grafana: {values: VALUES}"), "fullnameOverride", "boards", "by this name"),
        (&addon("prometheus: {}, kiali: {values: VALUES}"), "kubernetes_config cluster_name", "b", "member"),
        (&addon("tracing: {values: VALUES}"), "jaeger podLabels meshwright/addon", "other", "controls access"),
    ] {
        assert_one_fault(mesh(&spec.replace("VALUES", &nested(path, value))), &path.replace(' ', "."), words);
    }
    assert_one_fault(cluster("loadBalancerController: {values: {clusterName: b}}"), "clusterName", "use cloudName");
    assert_one_fault(cluster("clusterAutoscaler: {values: {rbac: null}}"), "values.rbac", "IAM role");
}

#[test]
fn values_that_agree_or_only_add_are_accepted() {
    let istiod = "{revision: '', profile: stable, env: {A: b, ISTIO_MULTIROOT_MESH: 'true'}, resources: null, \
                  pilot: {replicaCount: 2}, global: {hub: example.com/istio, proxy: {clusterDomain: example.com}}}";
    let gateway = "{name: door, service: {annotations: {networking.gke.io/load-balancer-type: Internal}, \
                   loadBalancerSourceRanges: [10.0.0.0/8]}}";
    accepted(mesh(&format!(
        "values: {{istiod: {istiod}}}, members: {{a: {{gateways: {{web: {{values: {gateway}}}}}}}}}"
    )));
}

#[test]
fn a_stored_spec_opens_with_values_that_are_now_refused() {
    let stored = json!({ "version": "1.31.4", "members": { "a": {} }, "values": { "istiod": { "revision": "b" } } });
    assert!(Spec::from_stored(Kind::Mesh, &stored).is_ok());
}

#[test]
fn secrets_are_found_wherever_values_and_scripts_go() {
    let paths = |input: String| -> Vec<String> {
        let spec = accepted(input).remove(0).spec;
        spec.secret_refs().iter().map(|it| format!("{} {}", it.path, it.name)).collect()
    };
    // Kubernetes' own secretRef is the chart's.
    let values = "{a: [{secretRef: one}], envFrom: [{secretRef: {name: theirs}}]}";
    let member = "{values: {base: V, istiod: V}, eastWest: {values: V}, \
                  gateways: {web: {namespace: istio-system, values: V}}}";
    let addons = "prometheus: {values: V, agentValues: V}, grafana: {values: V}, kiali: {values: V}, \
                  tracing: {values: V}";
    let spec =
        format!("values: {{base: V, istiod: V}}, members: {{a: {member}}}, observability: {{member: a, {addons}}}");
    let found = paths(mesh(&spec.replace(": V", &format!(": {values}"))));
    assert_eq!(found.len(), spec.matches(": V").count());
    assert_eq!(found[0], "spec.values.base.a[0].secretRef one");

    let group = "{main: {instanceTypes: [m6i.large], size: {min: 1, max: 1}, preBootstrap: {secretRef: two}}}";
    let charts = "loadBalancerController: {values: V}, clusterAutoscaler: {values: V}, \
                  addons: {coredns: {configuration: V}}";
    let eks = format!("managedNodeGroups: {group}, selfManagedNodeGroups: {group}, {}", charts.replace('V', values));
    let found = paths(cluster(&eks));
    assert_eq!((found.len(), found[0].as_str()), (5, "spec.eks.managedNodeGroups.main.preBootstrap.secretRef two"));
}

#[test]
fn a_secret_stands_only_for_a_text() {
    assert_one_fault(mesh("members: {a: }, values: {istiod: {secretRef: a}}"), "istiod.secretRef", "not the whole map");
    let script =
        |script| group(&format!("instanceTypes: [m6i.large], size: {{min: 1, max: 1}}, preBootstrap: {script}"));
    assert_one_fault(script("{secretRef: 'My script'}"), "preBootstrap.secretRef", "lowercase");
    assert_one_fault(script("{secretRf: a}"), "preBootstrap.secretRf", "did you mean");
    assert_one_fault(script("[ls]"), "preBootstrap", "text, or a map with the fields: secretRef");
    assert_eq!(raw_spec(&script("true"))["eks"]["managedNodeGroups"]["main"]["preBootstrap"], "true");
}
