"""CloudWatch Logs: only certain retention periods exist."""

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
