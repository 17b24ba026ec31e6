"""Tags on EKS resources."""

from sandbox.aws import tags
from sandbox.aws.errors import AwsError
from sandbox.aws.operations import Request, operation
from sandbox.cloud import Json


def _tags_of(request: Request) -> tags.Tags:
    for cluster in request.region.clusters.values():
        if resource := cluster.resources().get(request["resourceArn"]):
            found: tags.Tags = resource["tags"]
            return found
    raise AwsError("NotFoundException", f"Resource not found: {request['resourceArn']}", 404)


@operation("eks:ListTagsForResource")
def list_tags_for_resource(request: Request) -> Json:
    return {"tags": _tags_of(request)}


@operation("eks:TagResource")
def tag_resource(request: Request) -> Json:
    existing = _tags_of(request)
    tags.check(request["tags"], "BadRequestException", existing)
    existing.update(request["tags"])
    return {}


@operation("eks:UntagResource")
def untag_resource(request: Request) -> Json:
    existing = _tags_of(request)
    for key in request["tagKeys"]:
        existing.pop(key, None)
    return {}
