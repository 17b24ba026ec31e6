"""Many clusters, many teams and a long history. These tests count calls and rows; speed is for the benchmarks."""

import time
from collections import Counter

import pytest

from harness import history, specs
from harness.api import expect, path_of, problem
from harness.waiting import eventually

CREATE = "container.projects.locations.clusters.create"
BURST_SECONDS = 2


def cluster(name, team=None, **settings):
    return specs.merged(specs.small_gke_cluster(name, **settings), {"metadata": {"team": team}})


def eks(name, region):
    small = {"region": region, "loadBalancerController": {"enabled": False}, "network": {"create": {"zones": 2}}}
    return specs.eks_cluster(name, eks=small)


@pytest.mark.parametrize("cloud", ["gcp", "aws"])
def test_three_replicas_share_one_rate_budget_and_another_place_has_its_own(light_stack, cloud):
    rate = 5
    api, *_ = [light_stack.serve(cloud_rate=rate).api for _ in range(3)]
    if cloud == "aws":
        places = [lambda n: eks(f"a{n}", "us-west-2"), lambda n: eks(f"b{n}", "us-east-1")]
    else:
        light_stack.cloud.add_project("other-project")
        places = [lambda n: cluster(f"a{n}"), lambda n: cluster(f"b{n}", project="other-project")]

    began = time.monotonic()
    api.apply(*[make(number) for number in range(6) for make in places])
    enough = 2 * rate * (BURST_SECONDS + 6)
    calls = eventually(lambda: len(seen := light_stack.cloud.calls()) >= enough and seen, f"{enough} calls")
    # A slow machine can only help this hold. A budget for each replica would let three times as many through.
    allowance = rate * (time.monotonic() - began + BURST_SECONDS)
    assert len(calls) <= len(places) * allowance
    if cloud == "aws":
        # Calls to IAM are all signed for one region, whichever budget they spend.
        assert max(Counter(call["region"] for call in calls if call["service"] != "iam").values()) <= allowance
    budgets = {
        "aws": {"AWS account default in us-west-2", "AWS account default in us-east-1"},
        "gcp": {"Google project example-project", "Google project other-project"},
    }
    rows = light_stack.postgres.rows("SELECT place FROM budgets", light_stack.database)
    assert {place for (place,) in rows} == budgets[cloud]


def test_a_throttled_call_spends_no_attempt(light_stack):
    cloud, api = light_stack.cloud, light_stack.serve(max_attempts=1).api
    for operation in (CREATE, "eks:CreateCluster"):
        cloud.fault("throttle", operation, count=5)

    for job in api.apply(cluster("hub"), eks("edge", "us-west-2")):
        api.wait(job)
        assert [step["attempts"] for step in api.steps(job) if step["name"] == "cluster"] == [1]
    assert sum(call["fault"] == "throttle" for call in cloud.calls()) == 10


def test_one_teams_thousand_clusters_do_not_starve_another_teams_one(light_stack):
    cloud, api = light_stack.cloud, light_stack.serve(role="api").api
    for first in range(0, 1000, 50):
        api.apply(*[cluster(f"crowd-{number}", "crowd") for number in range(first, first + 50)])

    for scarce, limits in {"workers": {"workers": 2, "cloud_rate": 0}, "budget": {"cloud_rate": 20}}.items():
        worker = light_stack.serve(role="worker", **limits)
        before = len(cloud.calls())
        api.provision(cluster(f"short-of-{scarce}", "loner"))
        worker.stop()
        # In the order of arrival, each of its steps would wait for a thousand others.
        assert len(cloud.calls(after=before)) < 1000, scarce
    assert len(cloud.inventory("container:cluster")) < 50


def test_retention_prunes_old_jobs_with_their_events_but_not_the_one_that_an_object_follows(light_stack):
    def count(rows):
        return int(light_stack.postgres.rows(f"SELECT count(*) FROM {rows}", light_stack.database)[0][0])

    keeper = light_stack.serve(sweep_delay="1s")
    api, kept, gone = keeper.api, cluster("kept"), cluster("gone")
    first, _ = created = api.apply(kept, gone)
    for job in created:
        api.wait(job)
    last = api.submit(specs.merged(kept, {"spec": {"tags": {"edition": "2"}}}))
    api.wait(last)
    api.remove(gone)
    assert api.job(first)["state"] == "succeeded"

    light_stack.serve(role="worker", retention="1s")
    eventually(lambda: count("objects") == 1 and count("jobs") == 1, "all but one job to be pruned")
    problem(api.get(f"/v1/jobs/{first}"), 404)
    assert count(f"events WHERE job_id <> '{last}'") == count(f"steps WHERE job_id <> '{last}'") == 0
    assert list(api.events(last))[-1].data["state"] == "succeeded"
    assert api.read(path_of(kept))["status"]["phase"] == "Ready"


def test_no_query_reads_more_rows_because_of_history(light_stack):
    postgres, database = light_stack.postgres, light_stack.database

    def rows_read_by_a_life(name):
        postgres.execute("SELECT pg_stat_reset()", database)
        service, document = light_stack.serve(), cluster(name)
        api, job = service.api, service.api.submit(document)
        api.wait(job)
        api.wait(expect(api.post(f"{path_of(document)}/drift-check"), 202)["job"]["id"])
        for query in ({}, {"name": name}, {"state": "failed"}, {"kind": "Mesh"}, {"label": "a=b"}, {"cursor": job}):
            api.read("/v1/jobs", limit=2, **query)
        for path in ("/v1/clusters", f"{path_of(document)}/resources", f"/v1/jobs/{job}/steps"):
            api.read(path)
        assert list(api.events(job))
        assert api.get("/metrics").is_success
        api.remove(document)
        # A backend reports what it has read when it ends.
        service.stop()
        others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        eventually(lambda: not postgres.rows(others, database), "the backends to end")
        read = """SELECT relname, seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i
                                                  WHERE i.relid = t.relid)
                  FROM pg_stat_user_tables t WHERE relname IN ('jobs', 'steps', 'events')"""
        return {table: int(rows) for table, rows in postgres.rows(read, database)}

    young = rows_read_by_a_life("young")
    history.grow(light_stack, 100_000)
    old = rows_read_by_a_life("old")
    for table, rows in old.items():
        stored = int(postgres.rows(f"SELECT count(*) FROM {table}", database)[0][0])
        # One walk through half of the history would show.
        assert 0 < rows < young[table] + stored / 2, (table, young, old, stored)
