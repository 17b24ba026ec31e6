"""Reads user data as nodeadm and Bottlerocket do. Shell scripts are kept as text and never run."""

import email
import re
import tomllib
from dataclasses import dataclass, field
from email.message import Message

import yaml

from sandbox.aws.images import Family
from sandbox.cloud import Json
from sandbox.kube.interface import Taint

_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")


class UserDataError(Exception):
    """The machine would boot without a working kubelet."""


@dataclass
class Bootstrap:
    # `name`, `apiServerEndpoint`, `certificateAuthority` and `cidr`, as in a NodeConfig.
    cluster: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Taint] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)


def is_mime(text: str) -> bool:
    message = email.message_from_string(text)
    return message.get_content_type() == "multipart/mixed" and message.is_multipart() and not message.defects


def parse(text: str, family: Family) -> Bootstrap:
    if family == "plain":
        raise UserDataError("the image has no kubelet")
    try:
        bootstrap = _bottlerocket(text) if family == "bottlerocket" else _nodeadm(text)
    except (yaml.YAMLError, tomllib.TOMLDecodeError, AttributeError, TypeError, KeyError, ValueError) as error:
        raise UserDataError(f"the user data cannot be read: {error}") from error
    for taint in bootstrap.taints:
        if taint.effect not in _EFFECTS:
            raise UserDataError(f"the kubelet does not know the taint effect {taint.effect}")
    for key in bootstrap.labels:
        if key.startswith("node-role.kubernetes.io/"):
            raise UserDataError(f"the kubelet may not give itself the label {key}")
    return bootstrap


def _payload(part: Message) -> str:
    content = part.get_payload(decode=True)
    return content.decode(errors="replace") if isinstance(content, bytes) else ""


def _nodeadm(text: str) -> Bootstrap:
    bootstrap = Bootstrap()
    if is_mime(text):
        parts = [(part.get_content_type(), _payload(part)) for part in email.message_from_string(text).walk()]
    else:
        parts = [("text/x-shellscript" if text.startswith("#!") else "application/node.eks.aws", text)] if text else []
    for kind, content in parts:
        if kind == "application/node.eks.aws":
            _merge_node_config(bootstrap, yaml.safe_load(content))
        elif kind == "text/x-shellscript" and content.startswith("#!"):
            bootstrap.scripts.append(content)
    return bootstrap


def _merge_node_config(bootstrap: Bootstrap, config: Json) -> None:
    if (config.get("apiVersion"), config.get("kind")) != ("node.eks.aws/v1alpha1", "NodeConfig"):
        raise UserDataError("a part of the user data is not a NodeConfig of node.eks.aws/v1alpha1")
    spec = config.get("spec", {})
    bootstrap.cluster |= spec.get("cluster", {})
    kubelet = spec.get("kubelet", {})
    bootstrap.taints += [
        Taint(t["key"], t.get("value", ""), t["effect"])
        for t in kubelet.get("config", {}).get("registerWithTaints", [])
    ]
    for flag, values in re.findall(
        r"--(node-labels|register-with-taints)[= ](\S+)", " ".join(kubelet.get("flags", []))
    ):
        for item in values.strip("\"'").split(","):
            if flag == "node-labels":
                key, _, value = item.partition("=")
                bootstrap.labels[key] = value
            else:
                pair, _, effect = item.rpartition(":")
                key, _, value = pair.partition("=")
                bootstrap.taints.append(Taint(key, value, effect))


def _bottlerocket(text: str) -> Bootstrap:
    settings = tomllib.loads(text).get("settings", {}).get("kubernetes", {})
    names = {"cluster-name": "name", "api-server": "apiServerEndpoint", "cluster-certificate": "certificateAuthority"}
    bootstrap = Bootstrap({ours: settings[key] for key, ours in names.items() if key in settings})
    # An unquoted key with dots would be a table here, which Bottlerocket refuses.
    bootstrap.labels = {key: "" + value for key, value in settings.get("node-labels", {}).items()}
    for key, values in settings.get("node-taints", {}).items():
        for item in [values] if isinstance(values, str) else values:
            value, effect = item.split(":")
            bootstrap.taints.append(Taint(key, value, effect))
    return bootstrap
