"""CloudWatch Logs: only certain retention periods exist, and a group has two ARNs of which tags take one."""

from sandbox.aws.errors import AwsError
from sandbox.aws.operations import Request, operation
from sandbox.cloud import Json

RETENTION_DAYS = (
    *(1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731),
    *(1096, 1827, 2192, 2557, 2922, 3288, 3653),
)


@operation("logs:PutRetentionPolicy")
def put_retention_policy(request: Request) -> Json:
    if request["retentionInDays"] not in RETENTION_DAYS:
        message = f"Invalid retention value. Valid values are: {list(RETENTION_DAYS)}"
        raise AwsError("InvalidParameterException", message)
    return request.forward()


@operation("logs:ListTagsForResource", "logs:TagResource", "logs:UntagResource")
def use_tags(request: Request) -> Json:
    arn = request["resourceArn"]
    if arn.endswith(":*"):
        raise AwsError("ValidationException", "Invalid resourceArn")
    name = arn.partition(":log-group:")[2]
    groups = request.region.moto("logs:DescribeLogGroups", logGroupNamePrefix=name)["logGroups"]
    if all(group["logGroupName"] != name for group in groups):
        raise AwsError("ResourceNotFoundException", "The specified resource does not exist.")
    return request.forward()
