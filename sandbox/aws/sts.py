"""STS: who a caller is, and which roles they may assume."""

from sandbox.aws import policy
from sandbox.aws.account import Credential, Identity
from sandbox.aws.errors import AwsError, not_simulated
from sandbox.aws.operations import Request, operation
from sandbox.cloud import Json

HOUR = 3600


@operation("sts:GetCallerIdentity")
def get_caller_identity(request: Request) -> Json:
    caller = request.caller
    session = f":{caller.session}" if caller.session else ""
    return {"Account": caller.account.id, "Arn": caller.arn, "UserId": caller.unique_id + session}


@operation("sts:AssumeRole")
def assume_role(request: Request) -> Json:
    caller, arn, session = request.caller, request["RoleArn"], request["RoleSessionName"]
    if request.pick("Policy", "PolicyArns", "SerialNumber", "SourceIdentity", "Tags"):
        raise not_simulated("session policies, tags, MFA or source identities")
    world = caller.account.world
    owner = world.owner(arn)
    # A role that is missing, too new or not trusting is refused in the same words.
    role = owner.role(arn) if owner and owner.has_propagated(arn) else None
    context = {"sts:RoleSessionName": session, "aws:PrincipalArn": caller.principal_arn}
    context |= {"sts:ExternalId": request["ExternalId"]} if request.get("ExternalId") else {}
    names = (caller.principal_arn, caller.account.arn("root"), caller.account.id)
    if not (owner and role and any(policy.trusts(role, "AWS", name, "sts:AssumeRole", context) for name in names)):
        message = f"User: {caller.arn} is not authorized to perform: sts:AssumeRole on resource: {arn}"
        raise AwsError("AccessDenied", message, 403)

    duration = request.get("DurationSeconds", HOUR)
    if caller.session and duration > HOUR:
        limit = "the 1 hour session limit for roles assumed by role chaining"
        raise AwsError("ValidationError", f"The requested DurationSeconds exceeds {limit}.")
    if duration > int(role.max_session_duration or HOUR):
        limit = "the MaxSessionDuration set for this role"
        raise AwsError("ValidationError", f"The requested DurationSeconds exceeds {limit}.")

    answer = request.forward()
    issued = answer["Credentials"]
    identity = Identity(owner, answer["AssumedRoleUser"]["Arn"], arn, role.id, session)
    world.credentials[issued["AccessKeyId"]] = Credential(
        identity, issued["SecretAccessKey"], issued["SessionToken"], issued["Expiration"]
    )
    return answer
