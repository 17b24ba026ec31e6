"""One account signs in to another only as AWS and Google would let it."""

import json

import boto3
import pytest
from botocore.exceptions import ClientError

from harness.cloud import Cloud
from harness.waiting import eventually

EMAIL = "clusters@example-project.iam.gserviceaccount.com"
SCOPE = "https://www.googleapis.com/auth/cloud-platform"


@pytest.fixture
def accounts(sandbox):
    three = [Cloud(sandbox, light=True) for _ in range(3)]
    yield three
    for cloud in three:
        cloud.close()


def test_a_role_is_assumed_only_by_whom_it_trusts_with_its_external_id(accounts):
    owner, trusted, stranger = accounts
    principals = {"AWS": [f"arn:aws:iam::{it.account}:root" for it in (owner, trusted)]}
    statement = {"Effect": "Allow", "Principal": principals, "Action": "sts:AssumeRole"}
    trust = json.dumps({"Statement": [statement | {"Condition": {"StringEquals": {"sts:ExternalId": "agreed"}}}]})
    arn = owner.aws("iam").create_role(RoleName="r", AssumeRolePolicyDocument=trust, MaxSessionDuration=7200)["Role"][
        "Arn"
    ]
    owner.aws("iam").attach_role_policy(RoleName="r", PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess")

    def assume(sts, **changes):
        wanted = {"RoleArn": arn, "RoleSessionName": "test", "ExternalId": "agreed", **changes}
        try:
            return sts.assume_role(**{key: value for key, value in wanted.items() if value})["Credentials"]
        except ClientError as error:
            return error.response["Error"]["Code"]

    sts = trusted.aws("sts")
    issued = eventually(
        lambda: (it := assume(sts, DurationSeconds=7200)) != "AccessDenied" and it, "the role to spread"
    )
    session = boto3.Session(issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"], "us-west-2")
    assumed = session.client("sts", endpoint_url=owner.env["AWS_ENDPOINT_URL"])
    assert assumed.get_caller_identity()["Arn"] == f"arn:aws:sts::{owner.account}:assumed-role/r/test"

    assert (
        assume(stranger.aws("sts")) == assume(sts, ExternalId="other") == assume(sts, ExternalId=None) == "AccessDenied"
    )
    assert assume(sts, DurationSeconds=7201) == assume(assumed, DurationSeconds=3601) == "ValidationError"
    assert assume(sts, RoleSessionName="two words") == "ValidationError"


def test_a_service_account_is_impersonated_only_by_its_token_creators(accounts):
    owner, trusted, stranger = accounts
    grant = {"email": EMAIL, "tokenCreators": [trusted.account]}
    owner.control("PUT", "/google/service-account", grant, account=owner.account)
    owner.control("POST", "/google/projects", {"project": "theirs"}, account=owner.account)

    def generate(cloud, project="-", email=EMAIL, held=SCOPE, **body):
        with open(cloud.env["GOOGLE_APPLICATION_CREDENTIALS"]) as file:
            token = cloud.google.http.post("/google/token", json=json.load(file) | {"scope": held}).json()
        path = f"/v1/projects/{project}/serviceAccounts/{email}:generateAccessToken"
        bearer = {"Authorization": f"Bearer {token['access_token']}"}
        return cloud.google.http.post(path, json={"scope": [SCOPE], **body}, headers=bearer).json()

    bearer = {"Authorization": f"Bearer {generate(trusted)['accessToken']}"}
    networks = "/compute/v1/projects/theirs/global/networks"
    assert [trusted.google.http.get(networks, headers=it).status_code for it in (bearer, {})] == [200, 403]
    for refused in (generate(stranger), generate(trusted, email=f"no-{EMAIL}"), generate(trusted, held="openid")):
        assert refused["error"]["status"] == "PERMISSION_DENIED"
    for wrong in ({"project": "theirs"}, {"scope": []}, {"lifetime": "3601s"}, {"lifetime": "1h"}, {"scopes": [SCOPE]}):
        assert generate(trusted, **wrong)["error"]["status"] == "INVALID_ARGUMENT", wrong
