"""SSM: the public parameters for machine images. Users' own parameters are moto's."""

from datetime import UTC, datetime

from sandbox.aws.account import Region
from sandbox.aws.errors import AwsError
from sandbox.aws.images import catalog
from sandbox.aws.operations import Request, operation
from sandbox.cloud import Json

PUBLIC = "/aws/service/"


def _public(region: Region, name: str) -> Json:
    return {
        "Name": name,
        "Type": "String",
        "Value": catalog(region).parameters[name],
        "Version": 1,
        "LastModifiedDate": datetime(2026, 12, 10, tzinfo=UTC),
        "ARN": f"arn:aws:ssm:{region.name}::parameter{name}",
        "DataType": "text",
    }


@operation("ssm:GetParameter")
def get_parameter(request: Request) -> Json:
    name, region = request["Name"], request.region
    if not name.startswith(PUBLIC):
        return request.forward()
    if name not in catalog(region).parameters:
        raise AwsError("ParameterNotFound", f"Parameter {name} not found.")
    return {"Parameter": _public(region, name)}


@operation("ssm:GetParameters")
def get_parameters(request: Request) -> Json:
    names, region = request["Names"], request.region
    own = [name for name in names if not name.startswith(PUBLIC)]
    found = request.region.moto("ssm:GetParameters", **{**request.params, "Names": own})["Parameters"] if own else []
    found += [_public(region, name) for name in names if name in catalog(region).parameters]
    return {"Parameters": found, "InvalidParameters": sorted(set(names) - {p["Name"] for p in found})}


@operation("ssm:GetParametersByPath")
def get_parameters_by_path(request: Request) -> Json:
    path, region = request["Path"].rstrip("/") + "/", request.region
    if not path.startswith(PUBLIC):
        return request.forward()
    below = [name for name in catalog(region).parameters if name.startswith(path)]
    names = [name for name in below if request.get("Recursive") or "/" not in name.removeprefix(path)]
    return request.page("Parameters", (_public(region, name) for name in names), default_size=10)
