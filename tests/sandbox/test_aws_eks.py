"""EKS, Auto Scaling and CloudFormation keep AWS's rules. The tests take one cluster through its life, in order."""

import base64
import json

import boto3
import pytest
import yaml
from botocore.exceptions import ClientError

from harness.cloud import REGION, Cloud, refused
from harness.kube import Kube
from harness.waiting import eventually

NODE_POLICIES = ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly"]
SIGNAL = "cfn-signal --stack ${AWS::StackName} --resource Group --region ${AWS::Region}"


def document(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **s} for s in statements]})


def once_iam_has_caught_up(call):
    def attempt():
        try:
            return call()
        except ClientError as error:
            if not any(text in str(error) for text in ("does not exist", "invalid principal", "Misconfigured")):
                raise

    return eventually(attempt, "IAM to catch up", 30)


class Lab:
    """A cluster in a VPC with a public subnet, two private ones behind NAT, and one that leads nowhere."""

    def __init__(self, cloud):
        self.cloud = cloud
        self.ec2, self.iam, self.eks = (cloud.aws(service) for service in ("ec2", "iam", "eks"))
        self.vpc = self.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self.public, *self.private, self.isolated = (
            self.ec2.create_subnet(VpcId=self.vpc, CidrBlock=f"10.0.{n}.0/24", AvailabilityZone=REGION + zone)[
                "Subnet"
            ]["SubnetId"]
            for n, zone in enumerate("aaba")
        )
        gateway = self.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
        self.ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=self.vpc)
        address = self.ec2.allocate_address()["AllocationId"]
        nat = self.ec2.create_nat_gateway(SubnetId=self.public, AllocationId=address)["NatGateway"]["NatGatewayId"]
        for subnets, target in (([self.public], {"GatewayId": gateway}), (self.private, {"NatGatewayId": nat})):
            table = self.ec2.create_route_table(VpcId=self.vpc)["RouteTable"]["RouteTableId"]
            self.ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", **target)
            for subnet in subnets:
                self.ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
        self.node_role = self.role("node", "ec2", NODE_POLICIES)
        self.settings = {
            "name": "lab",
            "version": "1.35",
            "roleArn": self.role("cluster", "eks", ["AmazonEKSClusterPolicy"]),
            "resourcesVpcConfig": {"subnetIds": self.private},
            "accessConfig": {"authenticationMode": "API_AND_CONFIG_MAP"},
            "logging": {"clusterLogging": [{"types": ["api"], "enabled": True}]},
            "clientRequestToken": "t" * 33,
        }
        once_iam_has_caught_up(lambda: self.eks.create_cluster(**self.settings))
        assert settled(lambda: self.cluster)["status"] == "ACTIVE"

    @property
    def cluster(self):
        return self.eks.describe_cluster(name="lab")["cluster"]

    def role(self, name, service, policies=()):
        trust = document({"Principal": {"Service": f"{service}.amazonaws.com"}, "Action": "sts:AssumeRole"})
        arn = self.iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
        for policy in policies:
            self.iam.attach_role_policy(RoleName=name, PolicyArn=f"arn:aws:iam::aws:policy/{policy}")
        return arn

    def kube(self, directory, cluster_name="lab", keys=None):
        keys = keys or [self.cloud.env["AWS_ACCESS_KEY_ID"], self.cloud.env["AWS_SECRET_ACCESS_KEY"]]
        # Only signs; nothing is sent to this host.
        sts = boto3.Session(*keys).client("sts", REGION, endpoint_url=f"https://sts.{REGION}.amazonaws.com")
        sts.meta.events.register(
            "before-sign", lambda request, **_: request.headers.add_header("x-k8s-aws-id", cluster_name)
        )
        url = sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")
        token = "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")
        cluster = self.cluster
        server = {"server": cluster["endpoint"], "certificate-authority-data": cluster["certificateAuthority"]["data"]}
        config = {
            "clusters": [{"name": "c", "cluster": server}],
            "users": [{"name": "u", "user": {"token": token}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        return Kube(directory, json.dumps(config))

    def add_group(self, name, **settings):
        size = {"minSize": 1, "maxSize": 3, "desiredSize": 1}
        defaults = {"subnets": self.private, "nodeRole": self.node_role, "scalingConfig": size}
        self.eks.create_nodegroup(clusterName="lab", nodegroupName=name, **defaults | settings)
        return settled(lambda: self.eks.describe_nodegroup(clusterName="lab", nodegroupName=name)["nodegroup"])

    def remove_group(self, name):
        self.eks.delete_nodegroup(clusterName="lab", nodegroupName=name)
        eventually(lambda: name not in self.eks.list_nodegroups(clusterName="lab")["nodegroups"], "the group to go", 60)

    def outcome(self, answer, **target):
        update_id = answer["update"]["id"]
        return settled(lambda: self.eks.describe_update(name="lab", updateId=update_id, **target)["update"])


def settled(describe, key="status"):
    def probe():
        found = describe()
        return None if found[key].endswith(("ING", "Progress", "PROGRESS")) else found

    return eventually(probe, "a final status", 120)


def ready_nodes(kube, selector):
    nodes = kube.kubectl("get", "nodes", "--selector", selector)["items"]
    ready = {"type": "Ready", "status": "True"}.items()
    return [node for node in nodes if any(ready <= condition.items() for condition in node["status"]["conditions"])]


@pytest.fixture(scope="module")
def lab(sandbox):
    cloud = Cloud(sandbox)
    try:
        yield Lab(cloud)
    finally:
        cloud.close()


@pytest.fixture
def kube(lab, tmp_path):
    return lab.kube(tmp_path)


def test_creating_a_cluster_has_rules(lab):
    def create(**changes):
        return lab.eks.create_cluster(**lab.settings | {"name": "other", "clientRequestToken": "o" * 33} | changes)

    assert lab.eks.create_cluster(**lab.settings)["cluster"]["arn"] == lab.cluster["arn"]
    with refused("ResourceInUseException"):
        create(name="lab")
    for changes, message in [
        ({"clientRequestToken": "short"}, "33 and 126"),
        ({"version": "1.31"}, "unsupported Kubernetes version"),
        ({"resourcesVpcConfig": {"subnetIds": [lab.public, lab.isolated]}}, "two different AZs"),
        ({"roleArn": lab.node_role}, "trusted entity"),
    ]:
        with refused("InvalidParameterException", message):
            create(**changes)
    subnets = [subnet["SubnetId"] for subnet in lab.cloud.aws("ec2", "us-east-1").describe_subnets()["Subnets"]]
    with refused("UnsupportedAvailabilityZoneException"):
        lab.cloud.aws("eks", "us-east-1").create_cluster(
            **lab.settings | {"resourcesVpcConfig": {"subnetIds": subnets}}
        )
    pages = lab.eks.get_paginator("describe_cluster_versions").paginate(PaginationConfig={"PageSize": 2})
    assert [len(page["clusterVersions"]) for page in pages] == [2, 2, 1]


def test_a_token_opens_only_its_cluster_and_only_as_far_as_its_entry(lab, kube, tmp_path_factory):
    assert kube.can("delete", "nodes")
    assert "logged in" in lab.kube(tmp_path_factory.mktemp("k"), "other").attempt("kubectl", "get", "--raw=/api").stderr

    arn = f"arn:aws:iam::{lab.cloud.account}:role/developers"
    entry = {"clusterName": "lab", "principalArn": arn}
    with refused("InvalidParameterException", "system:"):
        lab.eks.create_access_entry(**entry, kubernetesGroups=["system:masters"])
    lab.eks.create_access_entry(**entry)
    policy = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy"
    lab.eks.associate_access_policy(
        **entry, policyArn=policy, accessScope={"type": "namespace", "namespaces": ["default"]}
    )
    issued = lab.cloud.aws("sts").assume_role(RoleArn=arn, RoleSessionName="dev")["Credentials"]
    keys = [issued[name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]
    developer = lab.kube(tmp_path_factory.mktemp("k"), keys=keys)
    eventually(lambda: developer.can("list", "pods"), "the view policy to apply", 60)
    assert not developer.can("delete", "pods")
    assert not developer.can("list", "pods", "kube-system")


def test_addons_conflict_with_what_is_preinstalled_and_coredns_needs_nodes(lab):
    coredns = {"clusterName": "lab", "addonName": "coredns"}

    def status():
        return settled(lambda: lab.eks.describe_addon(**coredns)["addon"])["status"]

    lab.eks.create_addon(**coredns)
    assert status() == "CREATE_FAILED"
    lab.eks.delete_addon(**coredns)
    eventually(lambda: not lab.eks.list_addons(clusterName="lab")["addons"], "the add-on to go", 60)
    (offer,) = lab.eks.describe_addon_versions(addonName="coredns", kubernetesVersion="1.35")["addons"]
    lab.eks.create_addon(
        **coredns, resolveConflicts="OVERWRITE", addonVersion=offer["addonVersions"][-1]["addonVersion"]
    )
    assert status() == "DEGRADED"
    assert lab.add_group("main", releaseVersion="1.35.7-20261105")["status"] == "ACTIVE"
    assert status() == "ACTIVE"
    update = lab.eks.update_addon(**coredns, addonVersion=offer["addonVersions"][0]["addonVersion"])
    assert lab.outcome(update, addonName="coredns")["status"] == "Successful"


def test_a_managed_group_changes_in_place_and_rolls(lab, kube):
    main, selector = {"clusterName": "lab", "nodegroupName": "main"}, "eks.amazonaws.com/nodegroup=main"
    with refused("InvalidParameterException", "Minimum capacity"):
        lab.eks.update_nodegroup_config(**main, scalingConfig={"minSize": 2})
    update = lab.eks.update_nodegroup_config(**main, labels={"addOrUpdateLabels": {"tier": "web"}})
    assert lab.outcome(update, nodegroupName="main")["status"] == "Successful"
    (old,) = ready_nodes(kube, f"{selector},tier=web")
    assert lab.outcome(lab.eks.update_nodegroup_version(**main), nodegroupName="main")["status"] == "Successful"
    eventually(lambda: len(ready_nodes(kube, selector)) == 1, "the old node to go", 60)
    assert ready_nodes(kube, selector)[0]["spec"]["providerID"] != old["spec"]["providerID"]


def test_a_managed_group_fails_when_its_nodes_cannot_work(lab):
    def template(name, **data):
        lab.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        return {"name": name}

    with refused("InvalidRequestException", "IamInstanceProfile"):
        lab.add_group("bad", launchTemplate=template("profile", IamInstanceProfile={"Name": "x"}))
    with refused("InvalidParameterException", "not a valid instance type"):
        lab.add_group("bad", instanceTypes=["m7g.large"])
    script = template("script", UserData=base64.b64encode(b"#!/bin/sh\ntrue").decode())
    for settings, code in [
        ({"launchTemplate": script}, "Ec2LaunchTemplateInvalidConfiguration"),
        ({"subnets": [lab.public]}, "Ec2SubnetInvalidConfiguration"),
        ({"subnets": [lab.isolated]}, "NodeCreationFailure"),
    ]:
        group = lab.add_group("bad", **settings)
        assert (group["status"], group["health"]["issues"][0]["code"]) == ("CREATE_FAILED", code)
        lab.remove_group("bad")


def test_a_load_balancer_needs_a_trusted_role_rights_and_tagged_subnets(lab, kube):
    issuer = lab.cluster["identity"]["oidc"]["issuer"].removeprefix("https://")
    provider = f"arn:aws:iam::{lab.cloud.account}:oidc-provider/{issuer}"

    def trust(name):
        condition = {"StringEquals": {f"{issuer}:sub": f"system:serviceaccount:kube-system:{name}"}}
        return document(
            {"Principal": {"Federated": provider}, "Action": "sts:AssumeRoleWithWebIdentity", "Condition": condition}
        )

    def wait_for_warning(text):
        eventually(lambda: text in kube.run("kubectl", "get", "events"), f"a warning about {text}", 120)

    role = lab.iam.create_role(RoleName="controller", AssumeRolePolicyDocument=trust("other"))["Role"]["Arn"]
    account = {"name": "controller", "annotations": {"eks.amazonaws.com/role-arn": role}}
    values = {"clusterName": "lab", "region": REGION, "vpcId": lab.vpc, "serviceAccount": account}
    chart = ["aws-load-balancer-controller", "--repo", lab.cloud.env["MESHWRIGHT_CHART_MIRROR"]]
    kube.run(
        "helm", "install", "lb", *chart, "--namespace=kube-system", "--wait", "--values=-", stdin=json.dumps(values)
    )
    create = ["kubectl", "create", "service", "loadbalancer", "web", "--tcp=80"]
    eventually(lambda: kube.attempt(*create).returncode == 0, "the controller's webhook to answer", 60)

    wait_for_warning("No OpenIDConnect provider")
    lab.iam.create_open_id_connect_provider(Url=f"https://{issuer}", ClientIDList=["sts.amazonaws.com"])
    wait_for_warning("sts:AssumeRoleWithWebIdentity")
    lab.iam.update_assume_role_policy(RoleName="controller", PolicyDocument=trust("controller"))
    wait_for_warning("not authorized to perform: ec2:")
    rights = document({"Action": ["ec2:*", "elasticloadbalancing:*"], "Resource": "*"})
    lab.iam.put_role_policy(RoleName="controller", PolicyName="all", PolicyDocument=rights)
    wait_for_warning("kubernetes.io/role/internal-elb")
    lab.ec2.create_tags(Resources=lab.private, Tags=[{"Key": "kubernetes.io/role/internal-elb", "Value": "1"}])
    (address,) = eventually(
        lambda: kube.get("service", "web")["status"]["loadBalancer"].get("ingress"), "an address", 120
    )

    (balancer,) = lab.cloud.aws("elbv2").describe_load_balancers()["LoadBalancers"]
    assert (balancer["DNSName"], balancer["Type"]) == (address["hostname"], "network")
    assert len([item for item in lab.cloud.inventory() if "elbv2.k8s.aws/cluster" in item["tags"]]) == 4
    with refused("DependencyViolation"):
        lab.ec2.delete_security_group(GroupId=balancer["SecurityGroups"][0])
    kube.run("kubectl", "delete", "service", "web")
    assert [item for item in lab.cloud.inventory() if "elbv2.k8s.aws/cluster" in item["tags"]] == []
    kube.run("helm", "uninstall", "lb", "--namespace=kube-system")


def node_template(lab, *, cidr=None, label="one"):
    cluster = lab.cluster
    connection = {
        "name": "lab",
        "apiServerEndpoint": cluster["endpoint"],
        "certificateAuthority": cluster["certificateAuthority"]["data"],
        "cidr": cidr or cluster["kubernetesNetworkConfig"]["serviceIpv4Cidr"],
    }
    spec = {"cluster": connection, "kubelet": {"flags": [f"--node-labels=stack={label}"]}}
    parts = {
        "application/node.eks.aws": yaml.dump(
            {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}
        ),
        "text/x-shellscript": f"#!/bin/sh\nsystemd-run -p After=kubelet.service {SIGNAL}\n",
    }
    mime = 'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="B"\n\n'
    mime += "".join(f"--B\nContent-Type: {kind}\n\n{text}\n" for kind, text in parts.items()) + "--B--\n"
    parameter = "/aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/standard/recommended/image_id"
    data = {
        "ImageId": lab.cloud.aws("ssm").get_parameter(Name=parameter)["Parameter"]["Value"],
        "IamInstanceProfile": {"Name": "own"},
        "SecurityGroupIds": [cluster["resourcesVpcConfig"]["clusterSecurityGroupId"]],
        "UserData": {"Fn::Base64": {"Fn::Sub": mime}},
    }
    version = {"LaunchTemplateId": {"Ref": "Template"}, "Version": {"Fn::GetAtt": ["Template", "LatestVersionNumber"]}}
    launch = {"LaunchTemplateSpecification": version, "Overrides": [{"InstanceType": "t3.small"}]}
    group = {
        "MinSize": "1",
        "MaxSize": "2",
        "VPCZoneIdentifier": lab.private,
        "MixedInstancesPolicy": {"LaunchTemplate": launch},
        "Tags": [{"Key": "kubernetes.io/cluster/lab", "Value": "owned", "PropagateAtLaunch": True}],
    }
    of_group = {"AutoScalingGroupName": {"Ref": "Group"}}
    alarm = {"Namespace": "AWS/EC2", "MetricName": "CPUUtilization", "Statistic": "Average", "Period": 300}
    alarm |= {"EvaluationPeriods": 2, "Threshold": 80, "ComparisonOperator": "GreaterThanThreshold"}
    resources = {
        "Template": ("EC2::LaunchTemplate", {"LaunchTemplateData": data}),
        "Group": ("AutoScaling::AutoScalingGroup", group),
        "Evening": ("AutoScaling::ScheduledAction", {**of_group, "Recurrence": "0 19 * * MON-FRI", "MinSize": 0}),
        "Grow": (
            "AutoScaling::ScalingPolicy",
            {**of_group, "AdjustmentType": "ChangeInCapacity", "ScalingAdjustment": 1},
        ),
        "Busy": ("CloudWatch::Alarm", {**alarm, "AlarmActions": [{"Ref": "Grow"}]}),
    }
    template = {name: {"Type": f"AWS::{kind}", "Properties": values} for name, (kind, values) in resources.items()}
    template["Group"]["CreationPolicy"] = {"ResourceSignal": {"Count": 1, "Timeout": "PT5M"}}
    rolling = {"MinInstancesInService": 1, "WaitOnResourceSignals": True, "PauseTime": "PT5M"}
    template["Group"]["UpdatePolicy"] = {"AutoScalingRollingUpdate": rolling}
    return json.dumps({"Resources": template})


def test_a_stack_rolls_back_unless_its_nodes_join(lab, kube):
    stacks = lab.cloud.aws("cloudformation")
    role = lab.role("own", "ec2", NODE_POLICIES)
    rights = document({"Action": "cloudformation:SignalResource", "Resource": "*"})
    lab.iam.put_role_policy(RoleName="own", PolicyName="signal", PolicyDocument=rights)
    lab.iam.create_instance_profile(InstanceProfileName="own")
    lab.iam.add_role_to_instance_profile(InstanceProfileName="own", RoleName="own")
    before = lab.cloud.inventory()

    def outcome(answer):
        return settled(lambda: stacks.describe_stacks(StackName=answer["StackId"])["Stacks"][0], "StackStatus")[
            "StackStatus"
        ]

    def update(**settings):
        return stacks.update_stack(StackName="nodes", TemplateBody=node_template(lab, **settings))

    with refused("ValidationError", "E3002"):
        stacks.create_stack(StackName="nodes", TemplateBody=node_template(lab).replace("Recurrence", "Cron"))
    unmapped = stacks.create_stack(StackName="nodes", TemplateBody=node_template(lab))
    assert outcome(unmapped) == "ROLLBACK_COMPLETE"
    events = stacks.describe_stack_events(StackName="nodes")["StackEvents"]
    assert [e["LogicalResourceId"] for e in events if e["ResourceStatus"] == "CREATE_FAILED"] == ["Group"]
    with refused("ValidationError", "can not be updated"):
        update(label="two")
    stacks.delete_stack(StackName="nodes")
    assert outcome(unmapped) == "DELETE_COMPLETE"

    entry = {"clusterName": "lab", "principalArn": role}
    once_iam_has_caught_up(lambda: lab.eks.create_access_entry(**entry, type="EC2_LINUX"))
    stack = stacks.create_stack(StackName="nodes", TemplateBody=node_template(lab))
    assert outcome(stack) == "CREATE_COMPLETE"
    assert len(lab.cloud.aws("autoscaling").describe_scheduled_actions()["ScheduledUpdateGroupActions"]) == 1
    assert len(lab.cloud.aws("cloudwatch").describe_alarms()["MetricAlarms"]) == 1
    with refused("ValidationError", "No updates"):
        update()
    assert outcome(update(cidr="10.0.0.0/16")) == "UPDATE_ROLLBACK_COMPLETE"
    assert len(ready_nodes(kube, "stack=one")) == 1
    assert outcome(update(label="two")) == "UPDATE_COMPLETE"
    eventually(
        lambda: [n["metadata"]["labels"]["stack"] for n in ready_nodes(kube, "stack")] == ["two"], "one new node", 60
    )
    stacks.delete_stack(StackName="nodes")
    assert outcome(stack) == "DELETE_COMPLETE"
    lab.eks.delete_access_entry(**entry)
    assert lab.cloud.inventory() == before


def test_bottlerocket_joins_through_aws_auth_once_the_private_endpoint_is_open(lab, kube, sandbox):
    lab.outcome(lab.eks.update_cluster_config(name="lab", resourcesVpcConfig={"endpointPrivateAccess": True}))
    lab.ec2.modify_vpc_attribute(VpcId=lab.vpc, EnableDnsHostnames={"Value": True})
    mapped = yaml.safe_load(kube.get("configmap", "aws-auth", "kube-system")["data"]["mapRoles"])
    assert [entry["rolearn"] for entry in mapped] == [lab.node_role]
    mapped.append(mapped[0] | {"rolearn": lab.node_role.replace("/node", "/own")})
    patch = json.dumps({"data": {"mapRoles": yaml.dump(mapped)}})
    kube.run("kubectl", "patch", "configmap", "aws-auth", "--namespace=kube-system", "--patch", patch)

    cluster, scaling = lab.cluster, lab.cloud.aws("autoscaling")
    toml = f"""
        [settings.kubernetes]
        cluster-name = "lab"
        api-server = "{cluster["endpoint"]}"
        cluster-certificate = "{cluster["certificateAuthority"]["data"]}"
        node-labels = {{os = "bottlerocket"}}
        node-taints = {{dedicated = ["batch:NoSchedule"]}}
    """
    group = lab.ec2.create_security_group(GroupName="own", Description="own", VpcId=lab.vpc)["GroupId"]
    image = lab.cloud.aws("ssm").get_parameter(Name="/aws/service/bottlerocket/aws-k8s-1.35/arm64/latest/image_id")
    data = {
        "ImageId": image["Parameter"]["Value"],
        "InstanceType": "m7g.large",
        "IamInstanceProfile": {"Name": "own"},
        "SecurityGroupIds": [group],
        "UserData": base64.b64encode(toml.encode()).decode(),
    }
    lab.ec2.create_launch_template(LaunchTemplateName="rocket", LaunchTemplateData=data)
    scaling.create_auto_scaling_group(
        AutoScalingGroupName="rocket",
        LaunchTemplate={"LaunchTemplateName": "rocket"},
        MinSize=1,
        MaxSize=1,
        VPCZoneIdentifier=lab.private[0],
        Tags=[{"Key": "kubernetes.io/cluster/lab", "Value": "owned", "PropagateAtLaunch": True}],
    )
    eventually(lambda: "from port 443 of the control plane" in sandbox.daemon.log.read_text(), "a closed port", 60)
    assert ready_nodes(kube, "os=bottlerocket") == []

    https = {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "UserIdGroupPairs": [{"GroupId": group}]}
    rule = {"GroupId": cluster["resourcesVpcConfig"]["clusterSecurityGroupId"], "IpPermissions": [https]}
    lab.ec2.authorize_security_group_ingress(**rule)
    (node,) = eventually(lambda: ready_nodes(kube, "os=bottlerocket"), "the node", 60)
    assert {"key": "dedicated", "value": "batch", "effect": "NoSchedule"} in node["spec"]["taints"]
    (reservation,) = lab.ec2.describe_instances(Filters=[{"Name": "instance.group-id", "Values": [group]}])[
        "Reservations"
    ]
    assert reservation["Instances"][0]["PrivateDnsName"] == node["metadata"]["name"]
    scaling.delete_auto_scaling_group(AutoScalingGroupName="rocket", ForceDelete=True)
    lab.ec2.revoke_security_group_ingress(**rule)
    lab.ec2.delete_security_group(GroupId=group)


def test_pod_identity_needs_a_role_that_allows_session_tags(lab):
    pod = {"clusterName": "lab", "namespace": "default", "serviceAccount": "app"}
    role = lab.role("app", "pods.eks")
    with refused("InvalidParameterException", "Trust policy"):
        once_iam_has_caught_up(lambda: lab.eks.create_pod_identity_association(**pod, roleArn=role))
    trust = {"Principal": {"Service": "pods.eks.amazonaws.com"}, "Action": ["sts:AssumeRole", "sts:TagSession"]}
    lab.iam.update_assume_role_policy(RoleName="app", PolicyDocument=document(trust))
    arn = lab.eks.create_pod_identity_association(**pod, roleArn=role)["association"]["associationArn"]
    with refused("ResourceInUseException"):
        lab.eks.create_pod_identity_association(**pod, roleArn=role)
    lab.eks.tag_resource(resourceArn=arn, tags={"a": "1", "b": "2", "c": "3"})
    lab.eks.untag_resource(resourceArn=arn, tagKeys=["a", "b"])
    assert lab.eks.list_tags_for_resource(resourceArn=arn)["tags"] == {"c": "3"}


def test_fargate_takes_private_subnets_and_runs_the_pods_it_selects(lab, kube):
    role = lab.role("pods", "eks-fargate-pods", ["AmazonEKSFargatePodExecutionRolePolicy"])
    jobs = {"clusterName": "lab", "fargateProfileName": "jobs"}
    profile = {**jobs, "podExecutionRoleArn": role, "selectors": [{"namespace": "default"}]}
    with refused("InvalidParameterException", "not a private subnet"):
        lab.eks.create_fargate_profile(**profile, subnets=[lab.public])
    once_iam_has_caught_up(lambda: lab.eks.create_fargate_profile(**profile))
    settled(lambda: lab.eks.describe_fargate_profile(**jobs)["fargateProfile"])
    lab.remove_group("main")
    kube.run("kubectl", "run", "job", "--image=job")
    assert eventually(lambda: kube.get("pod", "job")["spec"].get("nodeName"), "a node", 60).startswith("fargate-")
    with refused("ResourceInUseException", "Fargate"):
        lab.eks.delete_cluster(name="lab")
    lab.eks.delete_fargate_profile(**jobs)
    eventually(lambda: not lab.cloud.inventory("eks:fargateprofile"), "the profile to go", 60)


def test_updates_go_one_at_a_time_and_must_change_something(lab):
    for changes, message in [
        ({"logging": lab.settings["logging"]}, "No changes needed"),
        ({"logging": lab.settings["logging"], "deletionProtection": True}, "Only one type"),
        ({"accessConfig": {"authenticationMode": "CONFIG_MAP"}}, "Unsupported authentication mode"),
        ({"resourcesVpcConfig": {"endpointPublicAccess": True}}, "already at the desired"),
    ]:
        with refused("InvalidParameterException", message):
            lab.eks.update_cluster_config(name="lab", **changes)
    with refused("InvalidParameterException", "Unsupported Kubernetes minor"):
        lab.eks.update_cluster_version(name="lab", version="1.33")
    with lab.cloud.stalled():
        upgrade = lab.eks.update_cluster_version(name="lab", version="1.36")
        with refused("ResourceInUseException", "currently has update"):
            lab.eks.update_cluster_config(name="lab", deletionProtection=True)
    assert (lab.outcome(upgrade)["status"], lab.cluster["version"]) == ("Successful", "1.36")
    lab.outcome(lab.eks.update_cluster_config(name="lab", deletionProtection=True))
    with refused("InvalidRequestException", "deletion protection"):
        lab.eks.delete_cluster(name="lab")
    lab.outcome(lab.eks.update_cluster_config(name="lab", deletionProtection=False))


def test_a_cluster_holds_its_subnets_and_leaves_its_log_group(lab):
    with refused("DependencyViolation"):
        lab.ec2.delete_subnet(SubnetId=lab.private[0])
    lab.cloud.aws("logs").delete_log_group(logGroupName="/aws/eks/lab/cluster")
    lab.eks.delete_cluster(name="lab")
    eventually(lambda: not lab.eks.list_clusters()["clusters"], "the cluster to go", 60)
    lab.ec2.delete_subnet(SubnetId=lab.private[0])
    eventually(lambda: lab.cloud.inventory("logs:log-group"), "the log group to come back", 60)
    assert not {item["type"] for item in lab.cloud.inventory()} & {"ec2:security-group", "ec2:instance", "eks:addon"}
