"""GKE clusters that meet crashes, failures and changes of mind."""

from collections import Counter

from harness import specs
from harness.api import expect
from harness.waiting import eventually

COMPUTE = "/compute/v1/projects/example-project"
CLUSTER = "/v1/projects/example-project/locations/europe-west1-b/clusters/small"
CREATE = "container.projects.locations.clusters.create"
POOL = {"machineType": "e2-standard-2", "sizePerZone": {"min": 1, "max": 1}}


def small(version="1.35", **gke):
    place = {"project": "example-project", "location": "europe-west1-b", "nodePools": {"main": POOL}}
    document = {"apiVersion": "meshwright/v1", "kind": "Cluster", "metadata": {"name": "small"}}
    return document | {"spec": {"version": version, "gke": place | gke}}


def pools(cloud):
    return {pool["name"]: pool for pool in cloud.google.get(CLUSTER)["nodePools"]}


def test_a_crash_before_an_operations_name_is_stored_loses_nothing(light_stack):
    cloud, service = light_stack.cloud, light_stack.serve()

    def crash_in(operation, start):
        hold = cloud.fault("hold", operation, count=1)
        job = start()
        cloud.wait_until_held(operation)
        service.kill()
        cloud.clear(hold)
        service.start().api.wait(job)

    crash_in(CREATE, lambda: service.api.submit(small("1.34")))
    crash_in("container.projects.locations.clusters.update", lambda: service.api.submit(small("1.35")))
    assert pools(cloud)["main"]["version"] == cloud.google.get(CLUSTER)["currentMasterVersion"]
    assert pools(cloud)["main"]["version"].startswith("1.35.")
    crash_in("compute.subnetworks.delete", lambda: service.api.start_deleting(small()))

    accepted = Counter(call["operation"] for call in cloud.calls(mutating=True) if call["error"] is None)
    assert set(accepted.values()) == {1}, accepted
    assert cloud.inventory() == []


def test_a_failed_create_is_made_afresh_and_pools_edited_meanwhile_follow_the_last_spec(light_stack):
    cloud, api = light_stack.cloud, light_stack.serve().api
    cloud.fault("fail-operation", CREATE, code="RESOURCE_EXHAUSTED", message="the zone is full", count=1)
    job = api.submit(small())
    error = api.wait(job, "failed")["error"]
    assert (error["code"], error["step"]) == ("RESOURCE_EXHAUSTED", "cluster")
    assert "the zone is full" in error["message"]

    hold = cloud.fault("hold", CREATE, count=1)
    api.submit(small(nodePools={"main": POOL, "dropped": POOL}))
    cloud.wait_until_held(CREATE)
    edited = small(nodePools={"main": POOL | {"capacity": "spot"}, "old": POOL | {"version": "1.34"}})
    job = expect(api.put("/v1/clusters/small?allowDestructive=true", json=edited), 202)["job"]["id"]
    cloud.clear(hold)
    api.wait(job)
    found = pools(cloud)
    assert set(found) == {"main", "old"}
    assert found["main"]["config"]["spot"]
    assert found["old"]["version"].startswith("1.34.")
    api.remove(small())
    assert cloud.inventory() == []


def test_private_nodes_on_a_network_without_nat_get_a_warning(light_stack):
    cloud, api = light_stack.cloud, light_stack.serve().api
    existing = {"existing": {"network": "default", "subnetwork": "default"}}
    cluster = small(network=existing, networkPolicy="dataplaneV2", privateEndpoint=True)
    api.provision(cluster)
    made = cloud.google.get(CLUSTER)
    assert (made["network"], made["networkConfig"]["datapathProvider"]) == ("default", "ADVANCED_DATAPATH")
    assert not made["controlPlaneEndpointsConfig"]["ipEndpointsConfig"].get("enablePublicEndpoint")

    def warnings():
        return [text for text in api.read("/v1/clusters/small")["status"]["warnings"] if "NAT" in text]

    (warning,) = warnings()
    assert "has no Cloud NAT" in warning
    assert "cannot pull images" in warning

    nat = {"name": "nat", "natIpAllocateOption": "AUTO_ONLY"}
    nat["sourceSubnetworkIpRangesToNat"] = "ALL_SUBNETWORKS_ALL_IP_RANGES"
    router = {"name": "theirs", "network": "projects/example-project/global/networks/default", "nats": [nat]}
    cloud.google.wait(cloud.google.post(f"{COMPUTE}/regions/europe-west1/routers", router))
    api.wait(expect(api.post("/v1/clusters/small/refresh"), 202)["job"]["id"])
    assert warnings() == []

    api.provision(specs.merged(cluster, {"spec": {"gke": {"privateEndpoint": None}}}))
    assert cloud.google.get(CLUSTER)["controlPlaneEndpointsConfig"]["ipEndpointsConfig"]["enablePublicEndpoint"]
    api.remove(cluster)
    assert [item["type"] for item in cloud.inventory()] == ["compute:router"]


def test_hardware_versions_and_endpoints_change_and_unset(light_stack):
    cloud, api = light_stack.cloud, light_stack.serve().api
    plain = small(
        forceDrain=True, nodePools={"main": {"machineType": "n1-standard-4", "sizePerZone": {"min": 1, "max": 4}}}
    )
    api.provision(plain)

    def settings():
        (pool,) = pools(cloud).values()
        config, endpoint = pool["config"], cloud.google.get(CLUSTER)["controlPlaneEndpointsConfig"]["ipEndpointsConfig"]
        return [
            config.get("minCpuPlatform"),
            config.get("localSsdCount"),
            [it["gpuDriverInstallationConfig"]["gpuDriverVersion"] for it in config.get("accelerators", [])],
            config["oauthScopes"],
            config["shieldedInstanceConfig"].get("enableSecureBoot", False),
            pool["version"][:4],
            endpoint.get("enablePublicEndpoint", False),
        ]

    def edited(pool, **gke):
        return specs.merged(plain, {"spec": {"gke": gke | {"nodePools": {"main": pool}}}})

    before, scopes = settings(), ["https://www.googleapis.com/auth/logging.write"]
    hardware = {
        "minCpuPlatform": "Intel Skylake",
        "localSsdCount": 1,
        "accelerators": [{"type": "nvidia-tesla-t4", "count": 1, "driver": "latest"}],
        "oauthScopes": scopes,
        "secureBoot": True,
        "version": "1.34",
        "sizePerZone": {"max": 2},
    }
    cloud.google.wait(cloud.google.post(f"{CLUSTER}/nodePools/main:setSize", {"nodeCount": 3}))
    api.settle(edited(hardware))
    assert settings() == ["Intel Skylake", 1, ["LATEST"], scopes, True, "1.34", True]
    assert [pool["initialNodeCount"] for pool in pools(cloud).values()] == [2]
    api.provision(plain)
    assert settings() == before
    api.provision(edited({}, privateEndpoint=True))
    assert settings() == [*before[:-1], False]


def test_the_dns_endpoint_keeps_its_settings_and_can_be_the_only_one(light_stack):
    google, api = light_stack.cloud.google, light_stack.serve().api

    def settings():
        config = google.get(CLUSTER)["controlPlaneEndpointsConfig"]
        dns, ip = config["dnsEndpointConfig"], config["ipEndpointsConfig"]
        is_restricted = ip.get("authorizedNetworksConfig", {}).get("enabled", False)
        return dns["allowExternalTraffic"], dns["enableK8sCertsViaDns"], ip["enabled"], is_restricted

    api.settle(small(dnsEndpointOnly=True))
    assert settings() == (True, False, False, False)
    api.settle(small())
    assert settings() == (False, False, True, False)

    by_hand = {"dnsEndpointConfig": {"allowExternalTraffic": True, "enableK8sCertsViaDns": True}}
    google.wait(google.put(CLUSTER, {"update": {"desiredControlPlaneEndpointsConfig": by_hand}}))
    api.settle(small(authorizedNetworksEnabled=True))
    assert settings() == (True, True, True, True)


def test_a_pool_that_gke_would_not_drain_is_not_deleted_while_the_api_is_silent(light_stack):
    cloud, api = light_stack.cloud, light_stack.serve().api
    api.provision(small(nodePools={"main": POOL, "extra": POOL}))
    # As a pool that was adopted may be.
    extra = f"{CLUSTER}/nodePools/extra"
    cloud.google.wait(cloud.google.put(extra, {"nodeDrainConfig": {"respectPdbDuringNodePoolDeletion": False}}))

    def remove(**gke):
        document = small(nodePools={"main": POOL}, **gke)
        return expect(api.put("/v1/clusters/small?allowDestructive=true", json=document), 202)["job"]["id"]

    api.wait_for_step(remove(), lambda step: "or set forceDrain" in (step["message"] or ""), "the reason to wait")
    assert len(pools(cloud)) == 2
    api.wait(remove(forceDrain=True))
    assert len(pools(cloud)) == 1


def test_a_pools_timeouts_end_each_kind_of_wait_and_unset(light_stack):
    cloud, api = light_stack.cloud, light_stack.serve().api
    api.provision(small(forceDrain=True))

    def overdue(minutes, **extra):
        """Why the job fails when GKE takes that long. The wait is made older in the database."""
        cloud.control("POST", "/google/clusters/small/stall", account=cloud.account)
        document = small(forceDrain=True, nodePools={"main": POOL} | ({"extra": POOL | extra} if extra else {}))
        job = expect(api.put("/v1/clusters/small?allowDestructive=true", json=document), 202)["job"]["id"]
        ageing = f"UPDATE steps SET waited_ms = {minutes * 60_000} WHERE job_id = '{job}' AND state = 'waiting'"
        if not extra:
            # A delete is timed from its call. Its failure starts the clock again, and that must stand.
            since = "'{memo,following,since}'"
            query = f"SELECT entry #>> {since} FROM inventory WHERE entry #>> '{{memo,following,deletes}}' = 'true'"
            ((first,),) = eventually(lambda: light_stack.postgres.rows(query, light_stack.database), "the delete")
            older = f"jsonb_set(entry, {since}, to_jsonb(now() - interval '{minutes} minutes'))"
            ageing = f"UPDATE inventory SET entry = {older} WHERE entry #>> {since} = '{first}'"
        eventually(lambda: light_stack.postgres.execute(ageing, light_stack.database) or api.ended(job), "its end")
        error = api.wait(job, "failed")["error"]
        assert error["code"] == "DeadlineExceeded"
        cloud.control("POST", "/google/clusters/small/resume", account=cloud.account)
        api.wait(api.retry(job))
        assert len(pools(cloud)) == len(document["spec"]["gke"]["nodePools"])
        return error["message"]

    # A step gets the two seconds of the settle time on top.
    own = {"create": "5m", "update": "10m", "delete": "15m"}
    assert overdue(6, timeouts=own).startswith("gave up after 5m 2s")
    assert overdue(11, timeouts=own, labels={"tier": "web"}).startswith("gave up after 10m 2s")
    assert "deleted after 15m;" in overdue(16)

    assert overdue(31, labels={}).startswith("gave up after 30m 2s")
    api.provision(small(forceDrain=True, nodePools={"main": POOL, "extra": POOL | {"timeouts": own}}))
    assert overdue(121, labels={"tier": "web"}).startswith("gave up after 2h 2s")
    assert "deleted after 1h 30m;" in overdue(91)
