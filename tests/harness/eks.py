"""One EKS cluster that the tests of a module take through its life."""

from harness.api import expect, path_of
from harness.specs import merged


class Cluster:
    def __init__(self, stack, document):
        self.stack, self.api, self.cloud, self.document = stack, stack.api, stack.cloud, document
        self.name, self.path = document["metadata"]["name"], path_of(document)
        self._kube = None

    def aws(self, service):
        return self.cloud.aws(service, self.document["spec"]["eks"]["region"])

    def edit(self, tags=None, **eks):
        """Merges `eks` into the spec, and gives the job's id."""
        self.document = merged(self.document, {"spec": {"eks": eks} | ({"tags": tags} if tags else {})})
        answer = self.api.put(self.path, json=self.document, params={"allowDestructive": "true"})
        return expect(answer, 202)["job"]["id"]

    @property
    def outputs(self):
        return self.api.read(self.path)["status"]["outputs"]

    @property
    def kube(self):
        self._kube = self._kube or self.stack.kube(self.name)
        return self._kube

    def act(self, action):
        self.api.wait(expect(self.api.post(f"{self.path}/{action}"), 202)["job"]["id"])

    def drift(self):
        self.act("drift-check")
        return self.api.read(self.path)["status"]["drift"]

    def nodes(self, selector):
        """The ready nodes that a selector matches."""
        nodes = self.kube.kubectl("get", "nodes", "--selector", selector)["items"]
        ready = {"type": "Ready", "status": "True"}.items()
        return [node for node in nodes if any(ready <= each.items() for each in node["status"]["conditions"])]

    def group(self, name):
        """A self-managed group's Auto Scaling group."""
        names = [self.outputs[f"selfManagedNodeGroups.{name}.autoScalingGroup"]]
        return self.aws("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=names)["AutoScalingGroups"][0]

    def machines(self, name):
        return {instance["InstanceId"] for instance in self.group(name)["Instances"]}

    def launch_data(self, path):
        template = self.outputs[f"{path}.launchTemplateId"]
        answer = self.aws("ec2").describe_launch_template_versions(LaunchTemplateId=template, Versions=["$Latest"])
        return answer["LaunchTemplateVersions"][0]["LaunchTemplateData"]

    def rules(self, group):
        """What a security group lets in, as (protocol, first port, source)."""
        filters = [{"Name": "group-id", "Values": [group]}]
        rules = self.aws("ec2").describe_security_group_rules(Filters=filters)["SecurityGroupRules"]
        return {
            (rule["IpProtocol"], rule.get("FromPort"), rule.get("CidrIpv4") or rule["ReferencedGroupInfo"]["GroupId"])
            for rule in rules
            if not rule["IsEgress"]
        }
