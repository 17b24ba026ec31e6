"""Launch templates. moto mixes a template's own tags into its data and ignores source versions."""

import base64

from sandbox.aws.ec2.state import Ec2, new_id
from sandbox.aws.ec2.tagging import requested_tags
from sandbox.aws.errors import AwsError
from sandbox.aws.operations import Request, operation
from sandbox.clock import now
from sandbox.cloud import Json

USER_DATA_BYTES = 16_384
_TAGGABLE_AT_LAUNCH = ("instance", "volume", "network-interface", "spot-instances-request")


def find_template(ec2: Ec2, reference: Json) -> Json:
    """`reference` has LaunchTemplateId or LaunchTemplateName."""
    template_id, name = reference.get("LaunchTemplateId"), reference.get("LaunchTemplateName")
    if bool(template_id) == bool(name):
        raise AwsError("InvalidParameterCombination", "Give either the launch template ID or its name, not both.")
    if template_id:
        return ec2.get("launch-template", template_id)
    if not (found := ec2.all("launch-template", LaunchTemplateName=name)):
        message = f"The specified launch template, with template name {name}, does not exist."
        raise AwsError("InvalidLaunchTemplateName.NotFoundException", message)
    return found[0]


def find_version(ec2: Ec2, template: Json, version: str) -> Json:
    aliases = {"$Latest": template["LatestVersionNumber"], "$Default": template["DefaultVersionNumber"]}
    number = int(version) if version.isdecimal() else aliases.get(version, 0)
    if (found := ec2.template_versions[template["LaunchTemplateId"]].get(number)) is None:
        raise AwsError("InvalidLaunchTemplateId.VersionNotFound", f"Could not find launch template version {version}.")
    return {**found, "DefaultVersion": number == template["DefaultVersionNumber"]}


def _check_data(data: Json) -> None:
    try:
        user_data = base64.b64decode(data.get("UserData", ""), validate=True)
    except ValueError as error:
        raise AwsError("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.") from error
    if len(user_data) > USER_DATA_BYTES:
        raise AwsError("InvalidUserData.Malformed", f"User data is limited to {USER_DATA_BYTES} bytes.")
    for specification in data.get("TagSpecifications", []):
        if specification.get("ResourceType") not in _TAGGABLE_AT_LAUNCH or not specification.get("Tags"):
            message = f"The tag specification for '{specification.get('ResourceType')}' is not valid in a template."
            raise AwsError("InvalidParameterValue", message)


def _add_version(request: Request, template_id: str, data: Json) -> Json:
    ec2 = request.region.ec2
    template = ec2.ours["launch-template"][template_id]
    template["LatestVersionNumber"] += 1
    ec2.template_versions.setdefault(template_id, {})[template["LatestVersionNumber"]] = {
        "LaunchTemplateId": template_id,
        "LaunchTemplateName": template["LaunchTemplateName"],
        "VersionNumber": template["LatestVersionNumber"],
        "CreateTime": now(),
        "CreatedBy": request.caller.arn,
        "LaunchTemplateData": data,
        **request.pick("VersionDescription"),
    }
    return find_version(ec2, template, "$Latest")


@operation("ec2:CreateLaunchTemplate")
def create_launch_template(request: Request) -> Json:
    ec2, name, template_id = request.region.ec2, request["LaunchTemplateName"], new_id("lt")
    if ec2.all("launch-template", LaunchTemplateName=name):
        raise AwsError("InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use.")
    _check_data(request["LaunchTemplateData"])
    ec2.tags[template_id] = requested_tags(request, "launch-template")
    ec2.ours["launch-template"][template_id] = {
        "LaunchTemplateId": template_id,
        "LaunchTemplateName": name,
        "CreateTime": now(),
        "CreatedBy": request.caller.arn,
        "DefaultVersionNumber": 1,
        "LatestVersionNumber": 0,
    }
    _add_version(request, template_id, request["LaunchTemplateData"])
    return {"LaunchTemplate": ec2.get("launch-template", template_id)}


@operation("ec2:CreateLaunchTemplateVersion")
def create_launch_template_version(request: Request) -> Json:
    ec2 = request.region.ec2
    template, data = find_template(ec2, request.params), request["LaunchTemplateData"]
    _check_data(data)
    if source := request.get("SourceVersion"):
        data = find_version(ec2, template, source)["LaunchTemplateData"] | data
    return {"LaunchTemplateVersion": _add_version(request, template["LaunchTemplateId"], data)}


@operation("ec2:DescribeLaunchTemplateVersions")
def describe_launch_template_versions(request: Request) -> Json:
    ec2 = request.region.ec2
    template = find_template(ec2, request.params)
    wanted = request.get("Versions") or map(str, reversed(ec2.template_versions[template["LaunchTemplateId"]]))
    return request.page("LaunchTemplateVersions", (find_version(ec2, template, version) for version in wanted), 200)


@operation("ec2:ModifyLaunchTemplate")
def modify_launch_template(request: Request) -> Json:
    ec2 = request.region.ec2
    template = find_template(ec2, request.params)
    number = find_version(ec2, template, request["DefaultVersion"])["VersionNumber"]
    ec2.ours["launch-template"][template["LaunchTemplateId"]]["DefaultVersionNumber"] = number
    return {"LaunchTemplate": {**template, "DefaultVersionNumber": number}}


@operation("ec2:DeleteLaunchTemplate")
def delete_launch_template(request: Request) -> Json:
    ec2 = request.region.ec2
    template = find_template(ec2, request.params)
    del ec2.ours["launch-template"][template["LaunchTemplateId"]]
    del ec2.template_versions[template["LaunchTemplateId"]]
    return {"LaunchTemplate": template}
