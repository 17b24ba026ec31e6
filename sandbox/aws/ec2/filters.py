"""EC2's filters. Which names an operation takes is read from its documentation in the service model."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from sandbox.aws import tags
from sandbox.aws.errors import AwsError, not_simulated
from sandbox.aws.model import Action
from sandbox.aws.operations import Request
from sandbox.cloud import Json

# Where a filter's name is not the path of the field that it tests.
_PATHS = {
    "cidr": "cidr-block",
    "fingerprint": "key-fingerprint",
    "owner-alias": "image-owner-alias",
    "is-public": "public",
    "instance-state-name": "state.name",
    "instance.group-id": "security-group.group-id",
    "group-id": "group.group-id",
    "group-name": "group.group-name",
    "availability-zone": "placement.availability-zone",
    "ip-permission.cidr": "ip-permission.ip-range.cidr-ip",
    "ip-permission.protocol": "ip-permission.ip-protocol",
    "ip-permission.group-id": "ip-permission.user-id-group-pair.group-id",
    "egress.ip-permission.group-id": "ip-permissions-egress.user-id-group-pair.group-id",
}


def apply(request: Request, shape: Any, items: list[Json]) -> list[Json]:
    """`shape` is that of one item."""
    for entry in request.get("Filters") or request.get("Filter", []):
        name = entry.get("Name", "")
        if _plain("tag:<key>" if name.startswith("tag:") else name) not in _documented(request.action):
            raise AwsError("InvalidParameterValue", f"The filter '{name}' is invalid")
        wanted = re.compile("|".join(_wildcard(value) for value in entry.get("Values", [])), re.DOTALL)
        if name.startswith("tag:") or name in ("tag-key", "tag-value"):
            items = [item for item in items if any(map(wanted.fullmatch, _tag_values(item, name)))]
            continue
        if (path := _resolve(shape, name) or _resolve(shape, _PATHS.get(name, ""))) is None:
            raise not_simulated(f"the filter {name} of {request.action}")
        items = [item for item in items if any(map(wanted.fullmatch, _values(item, path)))]
    return items


def _plain(name: str) -> str:
    return name.replace("-", "").lower()


@cache
def _documented(action: Action) -> set[str]:
    members = action.model.input_shape.members
    text = members["Filters" if "Filters" in members else "Filter"].documentation
    names = {_plain(name) for name in re.findall(r"<li>\s*<p>\s*<code>([\w.-]+)", text)}
    # Every operation that filters by tag takes all three forms, listed or not.
    return names | {"tag:<key>", "tagkey", "tagvalue"} if names & {"tag", "tagkey"} else names


def _wildcard(value: str) -> str:
    parts = re.findall(r"\\.|.", value, re.DOTALL)
    return "".join({"*": ".*", "?": ".?"}.get(part) or re.escape(part[-1]) for part in parts)


def _tag_values(item: Json, name: str) -> list[str]:
    found = tags.from_list(item.get("Tags") or item.get("TagSet", []))
    if name.startswith("tag:"):
        return [value for key, value in found.items() if key == name.removeprefix("tag:")]
    return list(found if name == "tag-key" else found.values())


def _resolve(shape: Any, name: str) -> list[str] | None:
    path = []
    for part in map(_plain, name.split(".")):
        members = getattr(shape, "members", {})
        spellings = (part, f"{part}s", f"{part}es", f"{part}set")
        if (member := next((m for m in members if m.lower() in spellings), None)) is None:
            return None
        path.append(member)
        shape = getattr(members[member], "member", members[member])
    return path


def _values(value: Any, path: list[str]) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _values(item, path)
    elif path:
        if path[0] in value:
            yield from _values(value[path[0]], path[1:])
    else:
        yield str(value).lower() if isinstance(value, bool) else str(value)
