"""Users' text stays text. src/tests/ shows it for templates, and test_cli.py for Helm values and user data."""

import pytest

from harness import specs
from harness.api import expect, problem

SQL = "'; DROP TABLE jobs; -- %_\\ $1"


@pytest.fixture(scope="module")
def api(light_module_stack):
    return light_module_stack.serve(role="api").api


def test_text_is_stored_and_searched_for_as_it_is(api):
    note = f'{SQL}\n"é😀\u202e\x1b[2J'
    api.submit(specs.merged(specs.eks_cluster(labels={"tier": "gold"}), {"metadata": {"annotations": {"note": note}}}))
    assert api.read("/v1/clusters/shop")["metadata"]["annotations"] == {"note": note}

    searches = [("jobs", "name", "shop"), ("audit", "name", "shop"), ("tokens", "team", "default")]
    for collection, parameter, exact in [*searches, ("clusters", "label", "tier=gold")]:
        assert api.items(f"/v1/{collection}", **{parameter: exact})
        for text in (exact + SQL, f"{exact}' OR 'a'='a", f"{exact[:-1]}%", f"{exact[:-1]}_"):
            assert api.items(f"/v1/{collection}", **{parameter: text}) == []


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/apply", specs.eks_cluster(tags={"a": "b\0"})),
        ("/v1/tokens", {"name": "a\0", "role": "viewer"}),
        ("/v1/tokens", {"a\0": 1}),
        ("/v1/templates/small/instantiate", {"name": "a\0"}),
        ("/v1/templates/small/instantiate", {"name": "a", "values": {"note": "a\0"}}),
        ("/v1/clusters/a/adopt", {"account": "a\0", "eks": {"region": "us-west-2"}}),
        ("/v1/clusters/a/credentials", {"role": "a\0"}),
    ],
)
def test_a_nul_is_refused_and_the_refusal_recorded(api, path, body):
    api.define(specs.gke_template("small"))
    answer = api.post(path, json=body)
    problem(answer, 422)
    (record,) = api.read("/v1/audit", limit=1)["items"]
    assert (record["requestId"], record["status"]) == (answer.headers["X-Request-Id"], 422)


def test_text_that_a_cloud_repeats_starts_no_line_in_the_log_or_on_the_screen(light_stack):
    api, words = light_stack.serve().api, "no\nERROR forged\r\x1b[2J"
    light_stack.cloud.fault("fail", "container.projects.locations.clusters.create", status=400, message=words)
    job = expect(api.put("/v1/clusters/shop", json=specs.small_gke_cluster()), 202)["job"]["id"]
    assert words in api.wait(job, "failed")["error"]["message"]
    shown = light_stack.cli("job", job, "--follow", succeeds=False)
    light_stack.replicas[0].stop()
    for text in (light_stack.logs(), shown.stdout + shown.stderr):
        assert "forged" in text
        assert "\x1b" not in text
        assert not [line for line in text.splitlines() if line.startswith("ERROR forged")]
