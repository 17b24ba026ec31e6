"""The gateway refuses what AWS refuses and moto would let pass, and each kind of fault does what it says."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import unquote

import boto3
import httpx
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, ConnectionClosedError, ReadTimeoutError

from harness.cloud import Cloud, refused
from harness.waiting import eventually

TRUST = json.dumps(
    {"Statement": [{"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}]}
)


@pytest.fixture
def cloud(sandbox):
    cloud = Cloud(sandbox)
    yield cloud
    cloud.close()


def tagged(kind, **tags):
    return [{"ResourceType": kind, "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}]


def new_vpc(ec2, **params):
    return ec2.create_vpc(CidrBlock="10.0.0.0/16", **params)["Vpc"]["VpcId"]


def test_only_issued_keys_with_true_signatures_get_in(cloud):
    def identity(key, secret):
        credentials = {"aws_access_key_id": key, "aws_secret_access_key": secret}
        sts = boto3.client("sts", "us-west-2", endpoint_url=cloud.env["AWS_ENDPOINT_URL"], **credentials)
        return sts.get_caller_identity()

    key, secret = cloud.env["AWS_ACCESS_KEY_ID"], cloud.env["AWS_SECRET_ACCESS_KEY"]
    assert identity(key, secret)["Account"] == cloud.account
    with refused("SignatureDoesNotMatch"):
        identity(key, "mistyped")
    with refused("InvalidClientTokenId"):
        identity("AKIA" + "A" * 16, secret)


def test_a_role_may_do_only_what_its_policies_allow(cloud):
    arn = f"arn:aws:iam::{cloud.account}:role/developers"
    issued = cloud.aws("sts").assume_role(RoleArn=arn, RoleSessionName="test")["Credentials"]
    session = boto3.Session(issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"], "us-west-2")
    ec2 = session.client("ec2", endpoint_url=cloud.env["AWS_ENDPOINT_URL"])
    with refused("UnauthorizedOperation"):
        ec2.describe_vpcs()
    cloud.aws("iam").attach_role_policy(RoleName="developers", PolicyArn="arn:aws:iam::aws:policy/ReadOnlyAccess")
    assert len(ec2.describe_vpcs()["Vpcs"]) == 1
    with refused("AccessDenied"):
        cloud.aws("sts").assume_role(RoleArn=arn + "-not", RoleSessionName="test")


def test_a_fresh_account_has_a_default_vpc_and_an_empty_inventory(cloud):
    ec2 = cloud.aws("ec2", "us-east-1")
    (vpc,) = ec2.describe_vpcs(Filters=[{"Name": "is-default", "Values": ["true"]}])["Vpcs"]
    subnets = ec2.describe_subnets(Filters=[{"Name": "vpc-id", "Values": [vpc["VpcId"]]}])["Subnets"]
    assert "use1-az3" in {subnet["AvailabilityZoneId"] for subnet in subnets}
    assert all(subnet["MapPublicIpOnLaunch"] for subnet in subnets)
    assert cloud.inventory() == []


def test_a_network_comes_apart_only_in_order(cloud):
    ec2 = cloud.aws("ec2")
    vpc = new_vpc(ec2)
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24")["Subnet"]["SubnetId"]
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    address = ec2.allocate_address(Domain="vpc")["AllocationId"]
    nat = ec2.create_nat_gateway(SubnetId=subnet, AllocationId=address)["NatGateway"]
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    route = {"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", "NatGatewayId": nat["NatGatewayId"]}
    ec2.create_route(**route)
    ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
    assert nat["State"] == "pending"
    assert len(cloud.inventory()) == 7

    with refused("RouteAlreadyExists"):
        ec2.create_route(**route)
    with refused("InvalidSubnet.Conflict"):
        ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/25")
    with refused("InvalidIPAddress.InUse"):
        ec2.release_address(AllocationId=address)
    steps = [
        lambda: ec2.detach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc),
        lambda: ec2.delete_internet_gateway(InternetGatewayId=gateway),
        lambda: ec2.delete_subnet(SubnetId=subnet),
        lambda: ec2.delete_route_table(RouteTableId=table),
        lambda: ec2.delete_vpc(VpcId=vpc),
    ]
    for step in steps:
        with refused("DependencyViolation"):
            step()

    ec2.delete_nat_gateway(NatGatewayId=nat["NatGatewayId"])
    eventually(lambda: ec2.describe_nat_gateways()["NatGateways"][0]["State"] == "deleted", "the gateway to go", 30)
    assert ec2.describe_route_tables(RouteTableIds=[table])["RouteTables"][0]["Routes"][-1]["State"] == "blackhole"
    ec2.release_address(AllocationId=address)
    for step in steps:
        step()
    assert cloud.inventory() == []


def test_security_group_rules_collide_and_hold_their_groups(cloud):
    ec2 = cloud.aws("ec2")
    vpc = new_vpc(ec2)
    first, second = (ec2.create_security_group(GroupName=n, Description=n, VpcId=vpc)["GroupId"] for n in "ab")
    ports = {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443}
    from_second = {**ports, "UserIdGroupPairs": [{"GroupId": second, "Description": "from b"}]}
    from_ranges = {**ports, "IpRanges": [{"CidrIp": "10.0.0.0/8"}, {"CidrIp": "172.16.0.0/12"}]}
    rules = ec2.authorize_security_group_ingress(
        GroupId=first, IpPermissions=[from_second, from_ranges], TagSpecifications=tagged("security-group-rule", k="v")
    )["SecurityGroupRules"]
    assert [rule.get("Description") or None for rule in rules] == ["from b", None, None]
    found = ec2.describe_security_group_rules(Filters=[{"Name": "tag:k", "Values": ["v"]}])["SecurityGroupRules"]
    assert found == rules

    with refused("InvalidPermission.Duplicate"):
        ec2.authorize_security_group_ingress(GroupId=first, IpPermissions=[from_second])
    with refused("InvalidGroup.Duplicate"):
        ec2.create_security_group(GroupName="a", Description="again", VpcId=vpc)
    with refused("InvalidParameterValue"):
        ec2.create_security_group(GroupName="c", Description="the node's", VpcId=vpc)
    with refused("DependencyViolation"):
        ec2.delete_security_group(GroupId=second)
    ec2.revoke_security_group_ingress(GroupId=first, IpPermissions=[from_second])
    ec2.revoke_security_group_egress(
        GroupId=first, IpPermissions=[{"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]
    )
    ec2.delete_security_group(GroupId=second)
    left = ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [first]}])["SecurityGroupRules"]
    assert left == rules[1:]


def test_tags_filters_tokens_and_quotas(cloud):
    ec2 = cloud.aws("ec2")
    vpc = new_vpc(ec2, TagSpecifications=tagged("vpc", owner="shop"))
    assert [v["VpcId"] for v in ec2.describe_vpcs(Filters=[{"Name": "tag:owner", "Values": ["sh*"]}])["Vpcs"]] == [vpc]
    with refused("InvalidParameterValue"):
        ec2.describe_vpcs(Filters=[{"Name": "vpcs-id", "Values": [vpc]}])
    with refused("InvalidParameterValue"):
        new_vpc(ec2, TagSpecifications=tagged("subnet", owner="shop"))

    other = new_vpc(ec2)
    tables = {ec2.create_route_table(VpcId=vpc, ClientToken="t")["RouteTable"]["RouteTableId"] for _ in range(2)}
    assert len(tables) == len(cloud.inventory("ec2:route-table")) == 1
    with refused("IdempotentParameterMismatch"):
        ec2.create_route_table(VpcId=other, ClientToken="t")

    new_vpc(ec2), new_vpc(ec2)
    with refused("VpcLimitExceeded"):
        new_vpc(ec2)


def test_iam_keeps_what_is_in_use(cloud):
    iam = cloud.aws("iam")
    iam.create_role(RoleName="node", AssumeRolePolicyDocument=TRUST, Tags=[{"Key": "k", "Value": "v"}])
    iam.create_instance_profile(InstanceProfileName="node", Tags=[{"Key": "k", "Value": "v"}])
    iam.add_role_to_instance_profile(InstanceProfileName="node", RoleName="node")
    document = json.dumps(
        {"Version": "2012-10-17", "Statement": {"Effect": "Allow", "Action": "s3:*", "Resource": "*"}}
    )
    arn = iam.create_policy(PolicyName="p", PolicyDocument=document, Tags=[{"Key": "k", "Value": "v"}])["Policy"]["Arn"]
    iam.attach_role_policy(RoleName="node", PolicyArn=arn)
    assert [item["tags"] for item in cloud.inventory()] == [{"k": "v"}] * 3

    raw = []
    iam.meta.events.register(
        "after-call.iam.GetPolicyVersion", lambda http_response, **_: raw.append(http_response.text)
    )
    iam.get_policy_version(PolicyArn=arn, VersionId="v1")
    assert document not in raw[0]
    assert document in unquote(raw[0])

    with refused("EntityAlreadyExists"):
        iam.create_role(RoleName="NODE", AssumeRolePolicyDocument=TRUST)
    with refused("ValidationError"):
        iam.create_role(RoleName="n" * 65, AssumeRolePolicyDocument=TRUST)
    with refused("DeleteConflict"):
        iam.delete_policy(PolicyArn=arn)
    iam.detach_role_policy(RoleName="node", PolicyArn=arn)
    with refused("DeleteConflict"):
        iam.delete_role(RoleName="node")
    iam.remove_role_from_instance_profile(InstanceProfileName="node", RoleName="node")
    iam.delete_role(RoleName="node")
    iam.delete_instance_profile(InstanceProfileName="node")
    iam.delete_policy(PolicyArn=arn)
    assert cloud.inventory() == []


def test_keys_logs_and_image_parameters(cloud):
    kms, logs, ssm = (cloud.aws(service) for service in ("kms", "logs", "ssm"))
    statement = {"Effect": "Allow", "Principal": {"AWS": f"arn:aws:iam::{cloud.account}:role/none"}, "Action": "kms:*"}
    with refused("MalformedPolicyDocumentException"):
        kms.create_key(Policy=json.dumps({"Statement": [statement]}))
    key = kms.create_key(Tags=[{"TagKey": "k", "TagValue": "v"}])["KeyMetadata"]["KeyId"]
    kms.create_alias(AliasName="alias/a", TargetKeyId=key)
    assert cloud.inventory("kms:key")[0]["tags"] == {"k": "v"}
    kms.schedule_key_deletion(KeyId=key, PendingWindowInDays=7)
    with refused("KMSInvalidStateException"):
        kms.schedule_key_deletion(KeyId=key)
    logs.create_log_group(logGroupName="g", tags={"k": "v"})
    with refused("InvalidParameterException"):
        logs.put_retention_policy(logGroupName="g", retentionInDays=2)
    assert [(item["id"], item["tags"]) for item in cloud.inventory()] == [("alias/a", {}), ("g", {"k": "v"})]

    path = "/aws/service/eks/optimized-ami/{}/amazon-linux-2023/arm64/standard/recommended/image_id"
    image = ssm.get_parameter(Name=path.format("1.35"))["Parameter"]["Value"]
    assert cloud.aws("ec2").describe_images(ImageIds=[image])["Images"][0]["Architecture"] == "arm64"
    with refused("InvalidAMIID.NotFound"):
        cloud.aws("ec2", "eu-west-1").describe_images(ImageIds=[image])
    with refused("ParameterNotFound"):
        ssm.get_parameter(Name=path.format("1.29"))


def test_throttle_and_fail_apply_nothing_and_spare_other_accounts(cloud, sandbox):
    cloud.fault("throttle", "ec2:CreateVpc", count=1)
    cloud.fault("fail", "*", mutating=True, count=1, code="Unavailable", status=503)
    bystander = Cloud(sandbox)
    new_vpc(bystander.aws("ec2"))
    bystander.close()
    for code in ("RequestLimitExceeded", "Unavailable"):
        with refused(code):
            new_vpc(cloud.aws("ec2"))
    assert cloud.inventory() == []
    new_vpc(cloud.aws("ec2"))
    calls = cloud.calls()
    assert [(call["fault"], call["status"]) for call in calls] == [("throttle", 503), ("fail", 503), (None, 200)]
    assert cloud.calls(after=calls[1]["seq"]) == calls[2:]


def test_the_same_seed_strikes_the_same_calls(cloud):
    def outcomes():
        fault = cloud.fault("throttle", "eks:ListClusters", probability=0.5, seed=7)
        for _ in range(12):
            with suppress(ClientError):
                cloud.aws("eks").list_clusters()
        cloud.clear(fault)
        return [call["status"] for call in cloud.calls()[-12:]]

    first = outcomes()
    assert set(first) == {200, 429}
    assert outcomes() == first


def test_a_lost_reply_leaves_the_resource_and_lag_hides_it(cloud):
    ec2 = cloud.aws("ec2")
    cloud.fault("lose-reply", "*", mutating=True, oncePerCall=True)
    cloud.fault("lag", "ec2:CreateVpc", seconds=600, count=1)
    with pytest.raises(ConnectionClosedError):
        new_vpc(ec2)
    (hidden,) = cloud.inventory()
    with refused("InvalidVpcID.NotFound"):
        ec2.describe_vpcs(VpcIds=[hidden["id"]])
    twin = new_vpc(ec2)
    assert [vpc["VpcId"] for vpc in ec2.describe_vpcs()["Vpcs"] if not vpc["IsDefault"]] == [twin]


@pytest.mark.parametrize(("when", "made_while_held"), [("before", 0), ("after", 1)])
def test_a_held_call_waits_for_its_release(cloud, when, made_while_held):
    fault = cloud.fault("hold", "ec2:CreateVpc", when=when)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(new_vpc, cloud.aws("ec2"))
        cloud.wait_until_held("ec2:CreateVpc")
        assert (len(cloud.inventory()), reply.done()) == (made_while_held, False)
        cloud.clear(fault)
        assert [reply.result()] == [item["id"] for item in cloud.inventory()]


def test_a_delayed_call_takes_effect_after_its_client_gave_up(cloud):
    cloud.fault("delay", "ec2:CreateVpc", seconds=1)
    session = boto3.Session(cloud.env["AWS_ACCESS_KEY_ID"], cloud.env["AWS_SECRET_ACCESS_KEY"], None, "us-west-2")
    impatient = Config(read_timeout=0.1, retries={"total_max_attempts": 1})
    with pytest.raises(ReadTimeoutError):
        new_vpc(session.client("ec2", endpoint_url=cloud.env["AWS_ENDPOINT_URL"], config=impatient))
    eventually(cloud.inventory, "the late VPC", 30)


def test_a_mistyped_rule_or_account_is_an_error(sandbox):
    with httpx.Client(base_url=sandbox.url, trust_env=False) as http:
        assert http.post("/sandbox/faults", json={"effect": "fail", "operations": "*"}).status_code == 400
        assert http.get("/sandbox/inventory?account=1").status_code == 404
