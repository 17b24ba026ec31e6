"""Bad input gets one answer that lists every fault, and stores nothing."""

import json
import subprocess

import pytest
import yaml

from devtools.daemon import local_environment
from harness import specs
from harness.api import expect, faults, problem


@pytest.fixture(scope="module")
def api(module_stack):
    return module_stack.serve(role="api").api


@pytest.fixture
def stores_nothing(api):
    def everything():
        return [api.items(f"/v1/{collection}") for collection in ("clusters", "meshes", "jobs")]

    before = everything()
    yield
    assert everything() == before


def apply(api, *documents):
    return api.send_yaml("POST", "/v1/apply", yaml.safe_dump_all(documents))


def test_every_fault_is_listed_at_once(api, stores_nothing):
    eks = {
        "adons": {},
        "network": {"create": {"cidr": "10.0.0.0/33", "zones": "three"}},
        "managedNodeGroups": {"initial": {"size": {"min": 9}}},
    }
    found = faults(api.put("/v1/clusters/shop", json=specs.eks_cluster(eks=eks)))
    assert {"spec.eks.adons", "spec.eks.network.create.cidr", "spec.eks.network.create.zones"} <= set(found)
    assert any(path.startswith("spec.eks.managedNodeGroups.initial.size") for path in found), found


def test_a_mistyped_field_gets_a_suggestion(api, stores_nothing):
    cluster = specs.eks_cluster(eks={"region": None, "regoin": "us-west-2"})
    message = faults(api.put("/v1/clusters/shop", json=cluster))["spec.eks.regoin"]
    assert "did you mean" in message.lower()
    assert "region" in message


def test_a_wrong_choice_lists_the_right_ones(api, stores_nothing):
    mesh = specs.mesh(members={"shop": {"gateways": {"istio-ingress": {"scheme": "public"}}}})
    message = faults(apply(api, specs.eks_cluster(), mesh))["spec.members.shop.gateways.istio-ingress.scheme"]
    assert "internet-facing" in message
    assert "internal" in message


def test_apply_takes_all_documents_or_none(api, stores_nothing):
    found = faults(apply(api, specs.eks_cluster(), specs.mesh(member="nowhere")))
    assert list(found) == ["spec.members.nowhere"]


def test_faults_of_several_documents_come_together(api, stores_nothing):
    found = faults(apply(api, specs.eks_cluster(verison="1.35"), specs.mesh(accessLogs="loud")))
    assert set(found) == {"spec.verison", "spec.accessLogs"}


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"apiVersion": "meshwright/v9"}, "apiVersion"),
        ({"kind": "Mesh"}, "kind"),
        ({"metadata": {"name": "other"}}, "metadata.name"),
        ({"spec": {"version": None}}, "spec.version"),
        ({"spec": {"eks": {"region": None}}}, "spec.eks.region"),
    ],
)
def test_a_fault_has_its_path(api, stores_nothing, change, path):
    assert path in faults(api.put("/v1/clusters/shop", json=specs.merged(specs.eks_cluster(), change)))


def test_a_name_must_be_a_dns_label(api, stores_nothing):
    assert "metadata.name" in faults(api.post("/v1/clusters", json=specs.eks_cluster("My Shop")))


@pytest.mark.parametrize("body", ["", "just words", "[1, 2]", "spec: {unclosed", b"\xff\xfe\x00"])
def test_what_is_no_document_is_refused(api, stores_nothing, body):
    assert faults(api.send_yaml("POST", "/v1/apply", body))


def test_an_unquoted_version_keeps_its_trailing_zero(api):
    text = yaml.safe_dump(specs.eks_cluster("zero", version="VERSION")).replace("VERSION", "1.30")
    # Whether 1.30 is still offered is for the job to find out from the cloud.
    expect(api.send_yaml("PUT", "/v1/clusters/zero", text), 202)
    assert api.read("/v1/clusters/zero")["spec"]["version"] == "1.30"


def test_a_bad_patch_leaves_the_object_as_it_was(api):
    api.submit(specs.eks_cluster("kept"))
    before = api.read("/v1/clusters/kept")
    patch = {"spec": {"eks": {"network": {"create": {"zones": 0}}}}}
    assert "spec.eks.network.create.zones" in faults(api.patch("/v1/clusters/kept", json=patch))
    assert api.read("/v1/clusters/kept") == before


def test_a_cluster_is_in_one_mesh_at_most(api):
    api.apply(specs.eks_cluster("taken"), specs.mesh("earlier", member="taken"))
    found = faults(api.put("/v1/meshes/later", json=specs.mesh("later", member="taken")))
    assert "earlier" in found["spec.members.taken"]
    problem(api.get("/v1/meshes/later"), 404)


def test_a_request_for_credentials_gets_all_its_faults(api):
    wanted = {"role": "owner", "namespaces": ["web", "../other"], "ttl": "1m"}
    assert set(faults(api.post("/v1/clusters/shop/credentials", json=wanted))) == {"role", "namespaces[1]", "ttl"}


def curl(api, path, *options):
    command = ["curl", "-q", "-sS", "-H", f"Authorization: {api.headers['Authorization']}", *options]
    return json.loads(subprocess.check_output([*command, str(api.base_url.join(path))], env=local_environment()))


def test_curl_needs_no_content_type_and_is_told_when_it_strips_newlines(api, stores_nothing, tmp_path):
    example, path = specs.EXAMPLES / "eks-istio.yaml", "/v1/apply?dryRun=true"
    clean = expect(api.send_yaml("POST", path, example.read_text()), 200)
    names = [(item["kind"], item["name"], len(item["plan"]["changes"])) for item in clean["items"]]
    (tmp_path / "windows.yaml").write_text(example.read_text(), encoding="utf-16", newline="\r\n")
    (tmp_path / "pretty.json").write_text(json.dumps(specs.example("eks-istio"), indent=2))
    for option, file in [("--data-binary", example), ("--data-binary", "windows.yaml"), ("-d", "pretty.json")]:
        items = curl(api, path, option, f"@{tmp_path / file}")["items"]
        assert [(item["kind"], item["name"], len(item["plan"]["changes"])) for item in items] == names
    for file in (example, specs.write(tmp_path / "uncommented.yaml", specs.eks_cluster())):
        assert "--data-binary" in curl(api, path, "-d", f"@{file}")["detail"]


def test_a_secret_that_curl_flattened_is_said_to_be(api, stores_nothing, tmp_path):
    (tmp_path / "kubeconfig").write_text("apiVersion: v1\nkind: Config\nclusters: []\n")
    curl(api, "/v1/secrets/flat", "-X", "PUT", "-d", f"@{tmp_path / 'kubeconfig'}")
    external = specs.document("Cluster", "lab", {"external": {"secretRef": "flat"}})
    assert "--data-binary" in faults(apply(api, external))["spec.external.secretRef"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_bodies_may_come_from_windows_too(api, module_stack, tmp_path, encoding):
    wanted = json.dumps({"name": "windows", "role": "viewer"}).encode(encoding)
    assert expect(api.post("/v1/tokens", content=wanted), 201)["name"] == "windows"

    (tmp_path / "secret").write_text("the hook's token", encoding=encoding)
    expect(api.put("/v1/secrets/by-api", content=(tmp_path / "secret").read_bytes()), 200)
    module_stack.cli("secret", "put", "by-client", "--file", tmp_path / "secret")
    api.define(specs.gke_template("small"))
    for name in ("by-api", "by-client"):
        hook = {"source": "gitlab", "repository": "a/b", "secretRef": name, "template": "small"}
        api.define(specs.document("Hook", name, hook))
        event = {"json": {"object_kind": "push"}, "headers": {"X-Gitlab-Token": "the hook's token"}}
        assert expect(api.post(f"/v1/hooks/{name}", **event), 200)["result"] == "ignored"


@pytest.mark.parametrize("time", ["-200000-01-01T00:00:00Z", "0000-01-01T00:00:00Z", "+262142-12-31T23:59:60Z"])
def test_a_time_far_away_is_no_fault_of_the_service(api, time):
    api.put("/v1/clusters/brief", json=specs.eks_cluster("brief", ttl="1h")).raise_for_status()
    for parameter in ("since", "until"):
        assert api.get("/v1/audit", params={parameter: time}).status_code in (200, 400)
    assert api.post("/v1/clusters/brief/extend", json={"expiresAt": time}).status_code in (200, 422)


def test_a_duration_without_end_is_refused(api):
    api.put("/v1/clusters/brief", json=specs.eks_cluster("brief", ttl="1h")).raise_for_status()
    for ttl in ("18446744073709551615s", "300000years"):
        assert "ttl" in faults(api.post("/v1/clusters/brief/extend", json={"ttl": ttl}))
        assert "spec.ttl" in faults(api.patch("/v1/clusters/brief", json={"spec": {"ttl": ttl}}))


def test_adopting_from_a_project_that_is_not_the_service_s_is_the_caller_s_mistake(api, stores_nothing):
    assert faults(api.post("/v1/clusters/a/adopt", json={"gke": {"project": "mistyped", "location": "europe-west1"}}))
