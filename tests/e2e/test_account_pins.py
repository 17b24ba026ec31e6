"""An object is worked on only in the cloud account that it was made in, whatever the credentials lead to later."""

import json
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError

from harness import specs
from harness.api import expect, path_of, problem
from harness.cloud import Cloud
from harness.servers import config_file, section
from harness.waiting import eventually

SHOP = specs.eks_cluster(eks={"loadBalancerController": None, "addons": None})
PATH = path_of(SHOP)


@pytest.fixture
def other(sandbox):
    cloud = Cloud(sandbox, light=True, time_scale=0.001)
    yield cloud
    cloud.close()


def role_in(cloud):
    return f"arn:aws:iam::{cloud.account}:role/clusters"


def failure(api, job):
    return api.wait(job, "failed")["error"]


def test_a_delete_with_another_accounts_credentials_fails_and_keeps_the_record(light_stack, other):
    stack, own = light_stack, light_stack.cloud
    own.refuse("eks:CreateCluster")
    api = stack.serve().api
    failure(api, api.submit(SHOP))
    assert own.inventory("ec2:vpc")

    api = stack.restart(signed_in_to=other).api
    assert failure(api, api.start_deleting(SHOP))["code"] == "WrongAccount"
    expect(api.get(PATH), 200)


def test_another_accounts_credentials_change_nothing_and_forget_nothing(light_stack, other):
    stack, own = light_stack, light_stack.cloud
    api = stack.serve().api
    api.provision(SHOP)
    made = own.inventory()

    api = stack.restart(signed_in_to=other).api
    for action in ("drift-check", "repair", "refresh"):
        assert failure(api, expect(api.post(f"{PATH}/{action}"), 202)["job"]["id"])["code"] == "WrongAccount"
    assert api.read(PATH)["status"]["cloudAccountId"] == own.account
    edited = specs.merged(SHOP, {"spec": {"tags": {"stage": "live"}}})
    for dry_run in (api.put(PATH, json=edited, params={"dryRun": "true"}), api.delete(f"{PATH}?dryRun=true")):
        (fault,) = expect(dry_run, 200)["plan"]["preflight"]
        assert fault["path"] == "spec.account"
        assert own.account in fault["message"]
        assert other.account in fault["message"]
    assert own.account in problem(api.post(f"{PATH}/credentials", json={"role": "view"}), 502)["detail"]
    assert own.account in failure(api, api.submit(edited))["message"]
    delete = api.start_deleting(SHOP)
    assert failure(api, delete)["code"] == "WrongAccount"
    assert api.read(PATH)["status"]["drift"] == []
    assert own.inventory() == made
    assert {call["operation"] for call in other.calls()} == {"sts:GetCallerIdentity"}

    api = stack.restart().api
    api.wait(api.retry(delete))
    assert own.inventory() == []

    api = stack.restart(signed_in_to=other).api
    stack.postgres.execute("UPDATE objects SET sweep_at = now()", stack.database)
    sweep = eventually(lambda: [job for job in api.items("/v1/jobs") if job["action"] == "sweep"], "a sweep")[0]
    assert failure(api, sweep["id"])["code"] == "WrongAccount"


def test_a_named_account_that_is_pointed_elsewhere_is_refused_and_can_still_be_orphaned(light_stack, other):
    stack, own = light_stack, light_stack.cloud
    trust = {"Effect": "Allow", "Principal": {"AWS": f"arn:aws:iam::{own.account}:root"}, "Action": "sts:AssumeRole"}
    for iam in (own.aws("iam"), other.aws("iam")):
        iam.create_role(RoleName="clusters", AssumeRolePolicyDocument=json.dumps({"Statement": [trust]}))
        iam.attach_role_policy(RoleName="clusters", PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess")

    def can_be_assumed(cloud):
        with suppress(ClientError):
            return own.aws("sts").assume_role(RoleArn=role_in(cloud), RoleSessionName="test")

    eventually(lambda: can_be_assumed(own) and can_be_assumed(other), "IAM to spread the roles")

    def pointed_at(cloud):
        role = {"aws.role_arn": role_in(cloud)}
        return stack.restart(config=config_file(stack, section("accounts.prod", teams=["*"], **role))).api

    api, document = pointed_at(other), specs.merged(SHOP, {"spec": {"account": "prod"}})
    other.refuse("eks:CreateCluster")
    assert failure(api, api.submit(document))["step"] == "cluster"
    made = other.inventory()

    api = pointed_at(own)
    assert failure(api, api.start_deleting(document))["code"] == "WrongAccount"
    plan = expect(api.delete(PATH, params={"orphan": "true", "dryRun": "true"}), 200)["plan"]
    assert (plan["preflight"], any("tags and labels cannot be removed" in it for it in plan["warnings"])) == ([], True)
    (warning,) = api.wait(api.start_deleting(document, orphan="true"))["warnings"]
    assert other.account in warning
    assert other.inventory("ec2:vpc")[0]["id"] in warning
    problem(api.get(PATH), 404)
    assert other.inventory() == made


def test_a_stored_object_without_an_arn_is_pinned_only_where_its_resources_are_found(light_stack, other):
    stack, own = light_stack, light_stack.cloud
    own.refuse(["iam:CreateRole", "logs:CreateLogGroup", "ec2:CreateSecurityGroup"])
    api = stack.serve().api
    failure(api, api.submit(SHOP))
    # As release 0.1.0 left it, which had no such column.
    unpin = "DO $$ BEGIN UPDATE objects SET account_ids = '{}'; EXCEPTION WHEN undefined_column THEN END $$"
    stack.postgres.execute(unpin, stack.database)

    api = stack.restart(signed_in_to=other).api
    delete = api.start_deleting(SHOP)
    error = failure(api, delete)
    assert (error["code"], own.inventory("ec2:vpc")[0]["id"] in error["message"]) == ("WrongAccount", True)
    assert "cloudAccountId" not in api.read(PATH)["status"]

    api = stack.restart().api
    api.wait(api.retry(delete))
    assert own.inventory() == []


def test_a_project_that_google_does_not_know_says_nothing_of_what_is_in_it(light_stack):
    api, cloud, document = light_stack.serve().api, light_stack.cloud, specs.small_gke_cluster()
    cloud.refuse("container.projects.locations.clusters.create")
    failure(api, api.submit(document))
    assert cloud.inventory()

    message = "The resource 'projects/example-project' was not found"
    fault = cloud.fault("fail", "compute.*", status=404, code="notFound", message=message)
    delete = api.start_deleting(document)
    assert failure(api, delete)["code"] == "ProjectNotFound"
    assert api.read(PATH)["status"]["cloudAccountId"] == "example-project"
    cloud.clear(fault)
    api.wait(api.retry(delete))
    assert cloud.inventory() == []
