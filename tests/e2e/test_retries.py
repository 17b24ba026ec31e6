"""Jobs that nobody watches are tried again after any failure, and no others are."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from harness import specs
from harness.api import expect, path_of
from harness.hooks import Sender
from harness.servers import Receiver, config_file
from harness.waiting import eventually

QUICK = {"poll_interval": "100ms", "retry_delay": "300ms", "expiry_notice": "1s"}
DELETE = "container.projects.locations.clusters.delete"
GKE = "/v1/projects/example-project/locations/europe-west1/clusters"


def cluster(name, **spec):
    return specs.merged(specs.small_gke_cluster(name), {"spec": spec})


def status(api, name):
    return api.read(f"/v1/clusters/{name}")["status"]


def fail_to_expire(api, name):
    """Gives the job of the expiry."""
    expect(api.patch(f"/v1/clusters/{name}", json={"spec": {"ttl": "1s"}}), 202)
    eventually(lambda: "deletedAt" in status(api, name), "the expiry")
    job = status(api, name)["job"]["id"]
    eventually(lambda: api.job(job)["state"] == "failed", "its failure")
    return job


def retries(api):
    """When the service has retried jobs, by their objects' names."""
    found = {}
    for record in reversed(api.items("/v1/audit", actor="retry")):
        found.setdefault(record["objects"][0]["name"], []).append(datetime.fromisoformat(record["at"]))
    return found


def wait_until_gone(api, name):
    eventually(lambda: api.get(f"/v1/clusters/{name}").status_code == 404, f"the deletion of {name}", 60)


def wait_for_the_scheduler(stack, api):
    """The loop that retries jobs also starts the drift checks of `clock`, so it has had its turns by the third."""
    stack.postgres.execute("UPDATE objects SET drift_check_at = now()", stack.database)
    before = len(api.items("/v1/jobs", name="clock"))
    eventually(lambda: len(api.items("/v1/jobs", name="clock")) >= before + 3, "scheduled drift checks")


def test_expiries_and_repairs_are_retried_with_growing_pauses_but_not_what_a_person_asked_for(light_stack):
    api, cloud = light_stack.serve(**QUICK).api, light_stack.cloud
    repaired, edited = cluster("repaired", driftPolicy="repair"), cluster("edited", driftPolicy="repair")
    api.provision(cluster("expired"), cluster("deleted", ttl="8h"), repaired, edited)
    cloud.google.wait(cloud.google.post(f"{GKE}/repaired:setLegacyAbac", {"enabled": True}))
    refusal = cloud.refuse([DELETE, "*.setLegacyAbac"])
    edit = api.submit(specs.merged(edited, {"spec": {"gke": {"legacyAbac": True}}}))
    api.wait(edit, "failed")
    # A repair plans the whole spec, so to retry this one would be to retry the edit.
    api.wait(expect(api.post(f"{path_of(edited)}/repair"), 202)["job"]["id"], "failed")
    api.wait(api.start_deleting(cluster("deleted")), "failed")
    api.act(path_of(repaired), "drift-check")
    expiry = fail_to_expire(api, "expired")

    eventually(lambda: len(retries(api).get("expired", [])) >= 4, "four retries", 60)
    pauses = [(later - earlier).total_seconds() for earlier, later in pairwise(retries(api)["expired"])]
    assert all(pause >= least for pause, least in zip(pauses, (0.6, 1.2, 2.4), strict=False)), pauses
    cloud.clear(refusal)
    wait_until_gone(api, "expired")
    assert api.job(expiry)["state"] == "succeeded"
    eventually(lambda: status(api, "repaired")["phase"] == "Ready", "the repair")
    assert not cloud.google.get(f"{GKE}/repaired")["legacyAbac"].get("enabled")
    assert set(retries(api)) == {"expired", "repaired"}
    assert [status(api, name)["phase"] for name in ("edited", "deleted")] == ["Failed", "Failed"]

    # A delete that has failed does not save an object from its expiry.
    light_stack.postgres.execute("UPDATE objects SET expires_at = now() WHERE name = 'deleted'", light_stack.database)
    wait_until_gone(api, "deleted")


def test_an_expiry_that_failed_long_ago_goes_on_unless_a_person_has_stepped_in(light_stack):
    api, cloud = light_stack.serve(**QUICK | {"retry_delay": "1h"}).api, light_stack.cloud
    names = ("cancelled", "protected", "extended", "forgotten")
    api.provision(*map(cluster, names))
    refusal = cloud.refuse(DELETE)
    jobs = {name: fail_to_expire(api, name) for name in names}
    cloud.clear(refusal)

    light_stack.replicas[0].stop()
    api = light_stack.serve(role="api").api
    assert api.post(f"/v1/jobs/{api.retry(jobs['cancelled'])}/cancel").is_success
    kept = api.apply(cluster("protected", ttl="1s", deletionProtection=True), cluster("extended", ttl="1s"))
    expect(api.post("/v1/clusters/extended/extend", json={"ttl": "2d"}), 200)
    ageing = "UPDATE jobs SET finished_at = finished_at - interval '20 days' WHERE action = 'delete'"
    light_stack.postgres.execute(ageing, light_stack.database)
    light_stack.serve(role="worker", poll_interval="100ms")
    wait_until_gone(api, "forgotten")
    for job in kept:
        api.wait(job)
    assert set(retries(api)) == {"forgotten"}
    assert {item["id"].rpartition("/")[2] for item in cloud.inventory("container:cluster")} == set(names[:3])


def test_an_earlier_releases_repair_is_taken_up_by_a_job_that_may_destroy_nothing(light_stack):
    api, cloud = light_stack.serve(**QUICK | {"retry_delay": "1h"}).api, light_stack.cloud
    api.provision(cluster("shop", driftPolicy="repair"))
    cloud.google.wait(cloud.google.post(f"{GKE}/shop:setLegacyAbac", {"enabled": True}))
    refusal = cloud.refuse("*.setLegacyAbac")
    api.act("/v1/clusters/shop", "drift-check")
    old = api.wait(status(api, "shop")["job"]["id"], "failed")["id"]
    cloud.clear(refusal)
    ageing = f"UPDATE jobs SET consent = NULL, finished_at = finished_at - interval '1 day' WHERE id = '{old}'"
    light_stack.postgres.execute(ageing, light_stack.database)
    eventually(lambda: status(api, "shop")["phase"] == "Ready", "the repair", 60)
    new = api.job(status(api, "shop")["job"]["id"])
    assert (api.job(old)["state"], new["action"], new["consent"]) == ("failed", "repair", [])


def test_after_a_restore_a_failed_expiry_gets_a_new_notice_before_it_goes_on(light_stack):
    stack, cloud = light_stack, light_stack.cloud
    api = stack.serve(**QUICK | {"retry_delay": "1h"}).api
    api.provision(cluster("brief"), cluster("clock"))
    refusal = cloud.refuse(DELETE)
    job = fail_to_expire(api, "brief")
    cloud.clear(refusal)
    backup = stack.postgres.dump(stack.database)

    def stays_failed(**settings):
        api = stack.restart(**QUICK | {"expiry_notice": "1h", "drift_interval": "300ms"} | settings).api
        wait_for_the_scheduler(stack, api)
        assert (api.job(job)["state"], retries(api)) == ("failed", {})
        return datetime.fromisoformat(status(api, "brief")["expiresAt"]) - datetime.now(UTC)

    stack.restore(backup)
    with Receiver(stack.directory) as receiver:
        assert stays_failed() > timedelta(hours=23)
        stack.restore(backup)
        assert stays_failed(restored="true") < timedelta(0)
        api = stack.restart(config=config_file(stack, receiver.endpoint("all")), **QUICK).api
        wait_until_gone(api, "brief")
        assert [it["type"] for it in reversed(api.items("/v1/webhooks/all/deliveries"))] == [
            "expiry.near",
            "job.succeeded",
        ]


def fail_to_close(stack, sender):
    """Leaves the environment of pull request 7 with a delete that has failed, and gives that job."""
    sender.send("opened")
    sender.team.wait(sender.cluster()["status"]["job"]["id"])
    refusal = stack.cloud.refuse(DELETE)
    sender.send("closed", 1)
    job = sender.cluster()["status"]["job"]["id"]
    eventually(lambda: stack.api.job(job)["state"] == "failed", "its failure")
    stack.cloud.clear(refusal)
    return job


def test_a_hooks_failed_delete_is_retried(light_stack):
    api = light_stack.serve(**QUICK | {"retry_delay": "2s"}).api
    api.define(specs.gke_template("env"))
    sender = Sender(light_stack)
    job = fail_to_close(light_stack, sender)
    wait_until_gone(api, f"{sender.name}--pr7")
    assert (api.job(job)["state"], set(retries(api))) == ("succeeded", {f"{sender.name}--pr7"})


@pytest.mark.parametrize(("is_announced", "notice"), [(True, timedelta(hours=1)), (False, timedelta(hours=24))])
def test_after_a_restore_a_hook_gives_notice_before_it_deletes(light_stack, is_announced, notice):
    stack = light_stack
    with Receiver(stack.directory) as receiver:
        settings = QUICK | {"expiry_notice": "1h", "config": config_file(stack, receiver.endpoint("all"))}
        api = stack.serve(**settings | {"retry_delay": "1h"}).api
        api.define(specs.gke_template("env"))
        api.provision(cluster("clock"))
        sender = Sender(stack, "shop", values={"ttl": "9d"})
        job = fail_to_close(stack, sender)
        sender.send("opened", number=8)
        api.wait(sender.cluster(8)["status"]["job"]["id"])
        api.wait(
            expect(api.patch("/v1/clusters/shop--pr8", json={"spec": {"deletionProtection": True}}), 202)["job"]["id"]
        )
        assert sender.send("closed", 1, number=8) == "waiting"
        # In the backup, nothing stands in the way of that event any more.
        stack.replicas[0].stop()
        front = stack.serve(role="api")
        expect(front.api.patch("/v1/clusters/shop--pr8", json={"spec": {"deletionProtection": False}}), 202)

        stack.restore(stack.postgres.dump(stack.database))
        if is_announced:
            stack.restart(restored="true", **settings)
        api = stack.restart(drift_interval="300ms", **settings).api
        wait_for_the_scheduler(stack, api)
        assert (api.job(job)["state"], retries(api)) == ("failed", {})
        assert "deletedAt" not in status(api, "shop--pr8")
        for name in ("shop--pr7", "shop--pr8"):
            until = datetime.fromisoformat(receiver.wait_for("all", "hook.held", name=name)["until"])
            assert notice - timedelta(minutes=10) < until - datetime.now(UTC) <= notice

        stack.postgres.execute(
            "UPDATE jobs SET held_until = now(); UPDATE environments SET due_at = now()", stack.database
        )
        for name in ("shop--pr7", "shop--pr8"):
            wait_until_gone(api, name)
