"""Tags in their two notations, and the limits that all services share."""

from collections.abc import Iterable, Mapping

from sandbox.aws.errors import AwsError
from sandbox.cloud import Json

Tags = dict[str, str]


def from_list(tags: Iterable[Json]) -> Tags:
    return {tag.get("Key", ""): tag.get("Value", "") for tag in tags}


def to_list(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def check(new: Tags, code: str, existing: Iterable[str] = ()) -> None:
    for key, value in new.items():
        if key.lower().startswith("aws:"):
            raise AwsError(code, "Tag keys starting with 'aws:' are reserved for internal use")
        if not 0 < len(key) <= 128 or len(value) > 256:
            raise AwsError(code, f"Tag '{key}' exceeds 128 characters of key or 256 of value")
    if sum(not key.startswith("aws:") for key in {*new, *existing}) > 50:
        raise AwsError(code, "The maximum number of tags for a resource is 50")
