"""Load balancers hold network interfaces, and let go of them only some time after they are deleted."""

from sandbox.aws.errors import AwsError
from sandbox.aws.operations import Request, operation
from sandbox.cloud import Json

INTERFACE_RELEASE_SECONDS = 45


def _interface_description(name_or_arn: str) -> str:
    return f"ELB {name_or_arn.rpartition(':loadbalancer/')[2]}"


@operation("elasticloadbalancing:CreateLoadBalancer", "elb:CreateLoadBalancer")
def create_load_balancer(request: Request) -> Json:
    ec2, groups = request.region.ec2, request.get("SecurityGroups", [])
    subnets = request.get("Subnets") or [mapping["SubnetId"] for mapping in request["SubnetMappings"]]
    for kind, ids, code in (("subnet", subnets, "SubnetNotFound"), ("security-group", groups, "InvalidSecurityGroup")):
        if missing := [resource_id for resource_id in ids if not ec2.find(kind, resource_id)]:
            raise AwsError(code, f"The {kind} ID '{missing[0]}' is not valid")
    vpc_id = ec2.get("subnet", subnets[0])["VpcId"]
    if request.get("Scheme", "internet-facing") == "internet-facing" and not ec2.internet_gateway_of(vpc_id):
        raise AwsError("InvalidSubnet", f"VPC {vpc_id} has no internet gateway")

    answer = request.forward()
    description = _interface_description(
        request.get("LoadBalancerName") or answer["LoadBalancers"][0]["LoadBalancerArn"]
    )
    kind = "network_load_balancer" if request.get("Type") == "network" else "interface"
    for subnet in subnets:
        interface = ec2.add_service_interface(subnet, groups, description, kind)
        if request.get("Scheme", "internet-facing") == "internet-facing":
            ec2.map_public_address(interface)
    return answer


def _refuse_while_held(request: Request, arn: str) -> None:
    moto = request.region.moto
    attributes = moto("elasticloadbalancing:DescribeLoadBalancerAttributes", LoadBalancerArn=arn)["Attributes"]
    if {"Key": "deletion_protection.enabled", "Value": "true"} in attributes:
        message = f"Load balancer '{arn}' cannot be deleted because deletion protection is enabled"
        raise AwsError("OperationNotPermitted", message)
    services = moto("ec2:DescribeVpcEndpointServiceConfigurations").get("ServiceConfigurations", [])
    if any(arn in service.get("NetworkLoadBalancerArns", []) for service in services):
        message = f"Load balancer '{arn}' cannot be deleted because it is currently associated with another service"
        raise AwsError("ResourceInUse", message)


@operation("elasticloadbalancing:DeleteLoadBalancer", "elb:DeleteLoadBalancer")
def delete_load_balancer(request: Request) -> Json:
    if arn := request.get("LoadBalancerArn"):
        _refuse_while_held(request, arn)
    answer = request.forward()
    ec2 = request.region.ec2
    description = _interface_description(request.get("LoadBalancerName") or request["LoadBalancerArn"])

    def release_interfaces() -> None:
        for interface in ec2.all("network-interface", Description=description):
            ec2.remove_service_interface(interface["NetworkInterfaceId"])

    request.region.clock.later(INTERFACE_RELEASE_SECONDS, release_interfaces)
    return answer
