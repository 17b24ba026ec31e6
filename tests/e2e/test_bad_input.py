"""Input as curl and Windows send it, and input that a cloud refuses. src/tests/routes/bad_input.rs has the rest."""

import json
import subprocess

import pytest
import yaml

from devtools.daemon import local_environment
from harness import specs
from harness.api import expect, faults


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


def test_adopting_from_a_project_that_is_not_the_service_s_is_the_caller_s_mistake(api, stores_nothing):
    assert faults(api.post("/v1/clusters/a/adopt", json={"gke": {"project": "mistyped", "location": "europe-west1"}}))
