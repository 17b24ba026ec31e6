"""Reading Kubernetes objects."""

import base64
import re
from collections.abc import Mapping

from .interface import Object


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def namespace_of(item: Object) -> str:
    return str(item["metadata"].get("namespace", ""))


def uid_of(item: Object) -> str:
    return str(item["metadata"]["uid"])


def labels_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def annotations_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def is_deleting(item: Object) -> bool:
    return "deletionTimestamp" in item["metadata"]


def is_ready(item: Object) -> bool:
    conditions = item.get("status", {}).get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def selects(selector: Mapping[str, str], item: Object) -> bool:
    return selector.items() <= labels_of(item).items()


def containers_of(pod: Object) -> list[Object]:
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def program_of(pod: Object) -> str:
    """The name of its first container's image, without registry or tag."""
    return re.split("[:@]", pod["spec"]["containers"][0]["image"].rpartition("/")[2])[0]


def environment_of(container: Object) -> dict[str, str]:
    return {each["name"]: each.get("value", "") for each in container.get("env", [])}


def pod_path(pod: Object) -> str:
    return f"/api/v1/namespaces/{namespace_of(pod)}/pods/{name_of(pod)}"


def secret_data(secret: Object) -> dict[str, str]:
    return {key: decode(value) for key, value in secret.get("data", {}).items()}


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def decode(text: str) -> str:
    return base64.b64decode(text).decode(errors="replace")
