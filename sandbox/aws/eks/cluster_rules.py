"""What EKS demands of a cluster's settings, at creation and in an update."""

from ipaddress import IPv4Network

from sandbox.aws import policy
from sandbox.aws.account import Region
from sandbox.aws.eks import versions
from sandbox.aws.eks.state import invalid, subnets_of
from sandbox.aws.errors import AwsError
from sandbox.aws.kms import describe_key
from sandbox.cloud import Json

BANNED_ZONES = ("use1-az3", "usw1-az2", "cac1-az3")
LOG_TYPES = ("api", "audit", "authenticator", "controllerManager", "scheduler")
_PRIVATE_RANGES = [IPv4Network(cidr) for cidr in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]


def check_role(region: Region, arn: str) -> None:
    account = region.account
    if not (role := account.role(arn)) or not account.has_propagated(arn):
        raise invalid(f"Role with arn: {arn}, could not be assumed because it does not exist or is not trusted")
    if not policy.trusts(role, "Service", "eks.amazonaws.com", "sts:AssumeRole"):
        raise invalid("Role could not be assumed because the trusted entity is not correct")
    if not policy.allows(account, arn, "ec2:DescribeSubnets"):
        raise invalid("The provided role doesn't have the Amazon EKS Managed Policies associated with it.")


def check_version(version: str, support: str) -> None:
    if version not in versions.PATCHES:
        raise invalid(f"unsupported Kubernetes version {version}")
    if support == "STANDARD" and version not in versions.IN_STANDARD_SUPPORT:
        raise invalid(f"Version {version} is in extended support, so the support type cannot be STANDARD")


def check_network(region: Region, config: Json) -> list[Json]:
    """Gives the subnets."""
    subnets = subnets_of(region, config.get("subnetIds", []), config.get("vpcId"))
    if len({subnet["AvailabilityZone"] for subnet in subnets}) < 2:
        raise invalid("Subnets specified must be in at least two different AZs")
    for subnet in subnets:
        if subnet["AvailabilityZoneId"] in BANNED_ZONES:
            message = f"EKS does not support creating control plane instances in {subnet['AvailabilityZone']}."
            raise AwsError("UnsupportedAvailabilityZoneException", message)
        if subnet["AvailableIpAddressCount"] < 6:
            raise invalid(f"Subnet {subnet['SubnetId']} needs at least 6 free IP addresses")
    if len(config["securityGroupIds"]) > 5:
        raise invalid("A cluster can have at most 5 security groups")
    for group_id in config["securityGroupIds"]:
        if not (group := region.ec2.find("security-group", group_id)):
            raise invalid(f"The security group '{group_id}' does not exist")
        if group["VpcId"] != subnets[0]["VpcId"]:
            raise invalid("Security group(s) are not in the same VPC as the subnets")
    return subnets


def check_endpoint(config: Json) -> None:
    if not (config["endpointPublicAccess"] or config["endpointPrivateAccess"]):
        raise invalid("Private and public endpoint access cannot both be false")
    if len(config["publicAccessCidrs"]) > 40:
        raise invalid("At most 40 CIDRs are allowed in publicAccessCidrs")
    for cidr in config["publicAccessCidrs"]:
        if _is_private(_network(cidr)):
            raise invalid(f"The following CIDRs are not allowed in publicAccessCidrs: [{cidr}]")


def service_cidr(region: Region, vpc_id: str, requested: str | None) -> str:
    vpc_range = IPv4Network(region.ec2.get("vpc", vpc_id)["CidrBlock"])
    if requested is None:
        return "172.20.0.0/16" if vpc_range.overlaps(_PRIVATE_RANGES[0]) else "10.100.0.0/16"
    network = _network(requested)
    if not _is_private(network) or not 12 <= network.prefixlen <= 24 or network.overlaps(vpc_range):
        raise invalid("The service CIDR must be private, between /12 and /24, and must not overlap the VPC")
    return requested


def check_encryption(region: Region, configs: list[Json]) -> None:
    for config in configs:
        arn = config.get("provider", {}).get("keyArn", "")
        try:
            key = describe_key(region, arn)
        except AwsError as error:
            raise invalid(f"The key {arn} does not exist") from error
        if not arn.startswith("arn:") or key["KeyState"] != "Enabled" or config.get("resources") != ["secrets"]:
            raise invalid("Encryption needs the ARN of an enabled key, and the resource 'secrets'")


def enabled_logs(logging: Json) -> set[str]:
    return {kind for setup in logging["clusterLogging"] if setup["enabled"] for kind in setup["types"]}


def logging_after(enabled: set[str], requested: Json) -> Json:
    """A type that the request does not mention stays as it is."""
    for setup in requested.get("clusterLogging", []):
        kinds = set(setup.get("types", []))
        enabled = enabled | kinds if setup.get("enabled") else enabled - kinds
    setups = [{"types": [t for t in LOG_TYPES if (t in enabled) == on], "enabled": on} for on in (True, False)]
    return {"clusterLogging": [setup for setup in setups if setup["types"]]}


def _network(cidr: str) -> IPv4Network:
    try:
        return IPv4Network(cidr)
    except ValueError as error:
        raise invalid(f"{cidr} is not a valid CIDR") from error


def _is_private(network: IPv4Network) -> bool:
    return any(network.subnet_of(private) for private in _PRIVATE_RANGES)
