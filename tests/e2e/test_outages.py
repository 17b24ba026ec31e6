"""A cloud, a cluster or a chart repository that is down for a while costs time, and needs no person."""

import json
from pathlib import Path

import pytest

from harness import specs
from harness.api import expect, path_of
from harness.cloud import Cloud
from harness.servers import ChartMirror, Receiver, config_file
from harness.waiting import eventually

# With these, an outage is announced after 2.4 seconds, and any other failure ends a step at its second try.
IMPATIENT = {"poll_interval": "200ms", "max_attempts": 2}
CREATE = "container.projects.locations.clusters.create"
SHOP = specs.small_gke_cluster()
MESH = specs.document("Mesh", "shop", {"version": "1.31.4", "members": {"shop": {}}})


@pytest.fixture
def receiver(light_stack):
    with Receiver(light_stack.directory) as receiver:
        yield receiver


def waiting(api, job, cause, attempts=3):
    """A step that has met `cause` more often than MESHWRIGHT_MAX_ATTEMPTS allows, and says that it waits."""

    def matches(step):
        message = step.get("message") or ""
        return step["attempts"] >= attempts and message.startswith("waiting out an outage") and cause in message

    step = api.wait_for_step(job, matches, f"a step to wait out {cause}")
    assert step["state"] == "waiting"
    return step


def condition(api, document):
    conditions = api.read(path_of(document))["status"]["conditions"]
    return next((it for it in conditions if it["type"] == "CloudUnavailable"), None)


def announced(api):
    payloads = [it["payload"] for it in reversed(api.items("/v1/webhooks/all/deliveries"))]
    return [it["data"] for it in payloads if it["type"] == "cloud.unavailable"]


def test_each_outage_is_told_once_and_creates_and_expiries_finish_after_it(light_stack, receiver):
    config = config_file(light_stack, receiver.endpoint("all"))
    api, cloud = light_stack.serve(config=config, **IMPATIENT).api, light_stack.cloud
    light_stack.serve(role="worker", config=config, **IMPATIENT)

    def lasting(job):
        waiting(api, job, "injected fault")
        return eventually(lambda: condition(api, SHOP), "the condition", unless=lambda: api.ended(job))

    down = cloud.fault("fail", "*", status=503, code="UNAVAILABLE")
    first = api.submit(SHOP)
    assert waiting(api, first, "injected fault")["name"] == "preflight"
    shown = lasting(first)
    assert (shown["status"], shown["reason"], "injected fault" in shown["message"]) == ("True", "UNAVAILABLE", True)
    event = receiver.wait_for("all", "cloud.unavailable")
    assert (event["name"], event["jobId"], event["since"]) == ("shop", first, shown["lastTransitionTime"])

    # Neither a newer spec nor a cancel waits for the pause, and the jobs after them meet the same outage.
    document = specs.small_gke_cluster(legacyAbac=True)
    second = api.submit(document)
    assert api.job(first)["supersededBy"] == second
    lasting(second)
    assert api.post(f"/v1/jobs/{second}/cancel").is_success
    assert (api.job(second)["state"], condition(api, SHOP)) == ("cancelled", None)
    lasting(api.retry(second))
    cloud.clear(down)
    api.wait(second)
    assert (condition(api, SHOP), len(announced(api))) == (None, 1)

    # This time no answer arrives at all.
    silent = cloud.fault("lose-reply", "*")
    api.submit(specs.merged(document, {"spec": {"ttl": "1s"}}))
    expiry = receiver.wait_for("all", "expiry.reached")["jobId"]
    waiting(api, expiry, "NoAnswer")
    eventually(lambda: len(announced(api)) == 2, "the second outage to be told")
    cloud.clear(silent)
    api.wait(expiry)
    assert (cloud.inventory(), len(announced(api)), receiver.events("all", "job.failed")) == ([], 2, [])


def test_an_outage_uses_up_no_deadline_not_even_that_of_a_mesh_which_waits_for_the_cluster(light_stack):
    api, cloud = light_stack.serve(max_wait="6s", **IMPATIENT).api, light_stack.cloud
    down = cloud.fault("fail", CREATE, status=500)
    cluster = api.submit(SHOP)
    waiting(api, cluster, "injected fault", attempts=2)
    mesh = api.submit(MESH)
    api.wait_for_step(mesh, lambda it: "waiting for cluster shop" in (it.get("message") or ""), "the mesh to wait")
    # Each create that may have gone through is followed by the settle time, which is two seconds.
    tries = len(cloud.calls(operation=CREATE))
    eventually(lambda: len(cloud.calls(operation=CREATE)) > tries + 5, "more tries", unless=lambda: api.ended(cluster))
    assert [step["name"] for step in api.steps(mesh) if step["state"] == "failed"] == []
    assert api.post(f"/v1/jobs/{mesh}/cancel").is_success
    cloud.clear(down)
    api.wait(cluster)
    assert len(cloud.inventory("container:cluster")) == 1


def test_a_drift_check_waits_until_other_work_needs_its_place(light_stack):
    api, cloud = light_stack.serve(**IMPATIENT).api, light_stack.cloud
    api.provision(SHOP)
    down = cloud.fault("fail", "*", status=503)
    check = expect(api.post(f"{path_of(SHOP)}/drift-check"), 202)["job"]["id"]
    eventually(lambda: condition(api, SHOP), "the condition", unless=lambda: api.ended(check))
    refresh = expect(api.post(f"{path_of(SHOP)}/refresh"), 202)["job"]["id"]
    api.wait(check, "cancelled", timeout=60)
    cloud.clear(down)
    api.wait(refresh)


def test_a_step_gives_up_after_the_outage_timeout_and_a_retry_gets_it_anew(light_stack):
    api, cloud = light_stack.serve(outage_timeout="300ms", **IMPATIENT).api, light_stack.cloud
    cloud.fault("fail", "*", status=503, code="UNAVAILABLE")
    job = api.submit(SHOP)
    error = api.wait(job, "failed")["error"]
    assert (error["code"], error["retryable"]) == ("UNAVAILABLE", True)
    assert error["message"].startswith("gave up after an outage of 300ms: ")
    attempts = api.steps(job)[0]["attempts"]
    api.wait(api.retry(job), "failed")
    assert api.steps(job)[0]["attempts"] > attempts + 2


def test_aws_keys_that_are_missing_or_have_expired_are_waited_for_until_their_file_has_new_ones(light_stack, sandbox):
    file, cloud = light_stack.directory / "credentials", light_stack.cloud
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")

    def sign_in(account):
        file.write_text("[default]\n" + "".join(f"{name.lower()} = {account.env[name]}\n" for name in names))

    file.touch()
    env = dict.fromkeys(names) | {"AWS_SHARED_CREDENTIALS_FILE": file, "AWS_EC2_METADATA_DISABLED": "true"}
    api = light_stack.serve(env, **IMPATIENT).api
    document = specs.eks_cluster(eks={"loadBalancerController": None, "addons": None})
    plan = expect(api.put(path_of(document), json=document, params={"dryRun": "true"}), 200)["plan"]
    assert [fault["path"] for fault in plan["preflight"]] == ["spec.account"]
    job = api.submit(document)
    waiting(api, job, "NoCredentials")
    sign_in(cloud)
    api.wait(job)

    # A new process first asks whose its keys are.
    light_stack.replicas[0].stop()
    former = Cloud(sandbox, light=True)
    try:
        former.fault("fail", "*", status=403, code="ExpiredToken")
        sign_in(former)
        light_stack.replicas[0].start()
        job = api.start_deleting(document)
        waiting(api, job, "ExpiredToken")
        assert {call["operation"] for call in former.calls()} == {"sts:GetCallerIdentity"}
        sign_in(cloud)
        api.wait(job)
    finally:
        former.close()
    assert cloud.inventory() == []


def test_a_mesh_waits_for_its_api_server_and_for_the_chart_repository(stack):
    cloud = stack.cloud
    with ChartMirror(cloud) as mirror:
        api = stack.serve(chart_mirror=mirror.url, **IMPATIENT).api
        api.provision(SHOP)
        server = cloud.api_server(api.read(path_of(SHOP))["status"]["outputs"]["endpoint"])
        mirror.answer, charts = lambda _: (503, {}, b""), mirror.answer
        failing = cloud.fault("fail", "*", cloud="kubernetes", status=500)
        job = api.submit(MESH)
        waiting(api, job, "answered 500")
        server.set_faults(down=True)
        cloud.clear(failing)
        waiting(api, job, "ClusterUnreachable")
        server.set_faults()
        waiting(api, job, "503 Service Unavailable")
        mirror.answer = charts
        api.wait(job)


def test_a_google_token_that_has_expired_and_a_sign_in_that_has_lapsed_are_waited_out(light_stack):
    cloud, file = light_stack.cloud, light_stack.directory / "login.json"
    current = json.loads(Path(cloud.env["GOOGLE_APPLICATION_CREDENTIALS"]).read_text())
    file.write_text(json.dumps(current | {"refresh_token": "lapsed"}))
    api = light_stack.serve({"GOOGLE_APPLICATION_CREDENTIALS": file}, **IMPATIENT).api
    job = api.submit(SHOP)
    waiting(api, job, "NoCredentials")
    expired = cloud.fault("fail", CREATE, status=401, code="UNAUTHENTICATED")
    file.write_text(json.dumps(current))
    waiting(api, job, "UNAUTHENTICATED")
    cloud.clear(expired)
    api.wait(job)
