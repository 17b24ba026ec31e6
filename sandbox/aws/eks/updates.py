"""Updates: one at a time per resource, each with an outcome that only DescribeUpdate tells."""

import json
import uuid
from collections.abc import Awaitable, Callable

from sandbox.aws.account import Region
from sandbox.aws.eks.state import Resource, cluster_of, in_use, lookup
from sandbox.aws.operations import Request, operation
from sandbox.clock import now
from sandbox.cloud import Json

# An update is accepted some time before the resource's status shows it.
STATUS_DELAY_SECONDS = 10


class UpdateError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.detail = {"errorCode": code, "errorMessage": message}


def check_idle(resource: Resource, what: str, updatable: tuple[str, ...] = ("ACTIVE",)) -> None:
    for update in resource.updates.values():
        if update["status"] == "InProgress":
            raise in_use(f"Cannot proceed because {what} currently has update {update['id']} in progress")
    if resource.data["status"] not in updatable:
        raise in_use(f"Cannot proceed because {what} is in status {resource.data['status']}")


def start(region: Region, resource: Resource, kind: str, params: Json, work: Callable[[], Awaitable[None]]) -> Json:
    listed = [{"type": name, "value": v if isinstance(v, str) else json.dumps(v)} for name, v in params.items()]
    update_id = str(uuid.uuid4())
    update: Json = {"id": update_id, "status": "InProgress", "type": kind, "params": listed, "errors": []}
    resource.updates[update_id] = update | {"createdAt": now()}

    async def run() -> None:
        await region.clock.sleep(STATUS_DELAY_SECONDS)
        resource.data["status"] = "UPDATING"
        outcome: Json = {"status": "Successful"}
        try:
            await work()
        except UpdateError as error:
            outcome = {"status": "Failed", "errors": [error.detail]}
        resource.updates[update_id] |= outcome
        resource.data["status"] = "ACTIVE"
        if "modifiedAt" in resource.data:
            resource.data["modifiedAt"] = now()

    resource.run(region, run())
    return {"update": resource.updates[update_id]}


def _updates_of(request: Request) -> dict[str, Json]:
    cluster = cluster_of(request)
    if name := request.get("nodegroupName"):
        return lookup(cluster.nodegroups, name, "node group").updates
    if name := request.get("addonName"):
        return lookup(cluster.addons, name, "addon").updates
    return cluster.updates


@operation("eks:DescribeUpdate")
def describe_update(request: Request) -> Json:
    return {"update": lookup(_updates_of(request), request["updateId"], "update")}


@operation("eks:ListUpdates")
def list_updates(request: Request) -> Json:
    return request.page("updateIds", _updates_of(request))
