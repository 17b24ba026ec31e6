"""Resource signals from user data. No script runs, so what one would do is read from its text."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from sandbox.aws import policy
from sandbox.aws.ec2.instances import Instance

if TYPE_CHECKING:
    from sandbox.aws.account import Region

_COMMAND = re.compile(r"(?:cfn-signal|signal-resource)\s.*")
_WAITS_FOR_NODE = re.compile(r"kubelet|healthz|kubectl")


def _option(command: str, names: str) -> str:
    match = re.search(rf"--(?:{names})[= ]+[\"']?([^\s\"']+)", command)
    return match[1] if match else ""


def send(region: Region, instance: Instance, scripts: list[str]) -> None:
    """A script that mentions the kubelet signals once the node is ready; any other, as soon as it runs."""
    if not policy.allows(region.account, instance.role_arn or "", "cloudformation:SignalResource"):
        return
    own_tags = region.ec2.tags[instance.id]
    for script in scripts:
        if instance.problem and _WAITS_FOR_NODE.search(script):
            continue
        for command in _COMMAND.findall(script.replace("\\\n", " ")):
            # A shell variable is taken to hold the right value.
            wanted: dict[str, list[str | None]] = {
                "stack|stack-name": [own_tags.get(f"aws:cloudformation:stack-{key}") for key in ("name", "id")],
                "resource|logical-resource-id": [own_tags.get("aws:cloudformation:logical-id")],
                "region": [region.name],
            }
            if all((value := _option(command, names)) in right or "$" in value for names, right in wanted.items()):
                for stack in region.stacks:
                    if stack.id == own_tags.get("aws:cloudformation:stack-id"):
                        stack.signals.setdefault(instance.id, "SUCCESS")
