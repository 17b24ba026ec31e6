use super::*;

const POOL: &str = "machineType: e2-medium, sizePerZone: {min: 1, max: 2}";

fn gke(settings: &str, pool: &str) -> String {
    let place = "project: example-project, location: europe-west1-b";
    document(
        "Cluster",
        &format!("{{version: '1.35', gke: {{{place}, nodePools: {{main: {{{POOL}, {pool}}}}}, {settings}}}}}"),
    )
}

#[test]
fn what_gke_would_refuse_is_refused_at_once() {
    accepted(gke("", ""));
    accepted(gke("releaseChannel: none", "autoUpgrade: false, version: '1.33'"));
    for (settings, pool, path, words) in [
        ("controlPlaneCidr: 172.16.0.0/24", "", "controlPlaneCidr", "a /28"),
        ("controlPlaneCidr: 10.0.0.0/28", "", "controlPlaneCidr", "overlaps nodeCidr"),
        ("network: {create: {podCidr: 10.0.0.0/14}}", "", "create.podCidr", "overlaps nodeCidr"),
        ("privateNodes: false, privateEndpoint: true", "", "privateEndpoint", "needs privateNodes"),
        ("logging: {components: [workloads]}", "", "logging.components", "systemComponents"),
        ("maintenance: {dailyStart: '24:00'}", "", "dailyStart", "time of day"),
        ("", "autoUpgrade: false", "main.autoUpgrade", "release channel"),
        ("", "version: '1.36'", "main.version", "from 1.33 to the cluster's 1.35"),
        ("", "version: '1.32'", "main.version", "from 1.33"),
        ("", "metadata: {startup-script: x}", "metadata.startup-script", "reserved"),
        ("", "timeouts: {create: 1s}", "timeouts.create", "from 1m"),
    ] {
        assert_one_fault(gke(settings, pool), path, words);
    }
    assert_one_fault(gke("", "").replace("gke:", "tags: {Team: a}, gke:"), "tags.Team", "lowercase");
}

#[test]
fn a_cluster_runs_in_one_place_and_only_an_external_one_needs_no_version() {
    accepted(document("Cluster", "{external: {secretRef: lab}}"));
    assert_one_fault(gke("", "").replace("version: '1.35',", ""), "spec.version", "is required");
    assert_one_fault(gke("", "").replace("gke:", "external: {secretRef: lab}, gke:"), "spec", "only one of");
    assert_one_fault(document("Cluster", "{cloudName: x, external: {secretRef: lab}}"), "cloudName", "no meaning");
}
