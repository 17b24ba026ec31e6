"""A template: read, linted, put in dependency order and evaluated."""

import asyncio
import base64
import json
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from sandbox.aws.errors import AwsError, not_simulated
from sandbox.aws.policy import as_list
from sandbox.cloud import Json

INLINE_TEMPLATE_BYTES = 51_200
NO_VALUE = object()
_VARIABLE = re.compile(r"\$\{([^!}][^}]*)\}")
# cfn-lint takes seconds and keeps global state, so it gets one thread beside the event loop.
_LINTER = ThreadPoolExecutor(max_workers=1)

# Gives the value of `Name` or of `Name.Attribute`.
Lookup = Callable[[str], Any]


def invalid(message: str) -> AwsError:
    return AwsError("ValidationError", message)


class _Loader(yaml.SafeLoader):
    """Reads `!Ref x` as `{"Ref": "x"}`."""


def _short_form(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> Json:
    value: Any = node.value
    if isinstance(node, yaml.SequenceNode):
        value = loader.construct_sequence(node, deep=True)
    elif isinstance(node, yaml.MappingNode):
        value = loader.construct_mapping(node, deep=True)
    return {name if name == "Ref" else f"Fn::{name}": value}


yaml.add_multi_constructor("!", _short_form, _Loader)


class Template:
    def __init__(self, body: str) -> None:
        if len(body.encode()) > INLINE_TEMPLATE_BYTES:
            raise invalid(f"Value at 'templateBody' must have length less than or equal to {INLINE_TEMPLATE_BYTES}")
        self.body = body
        try:
            self.document: Json = json.loads(body) if body.lstrip().startswith("{") else yaml.load(body, _Loader)
            self.resources: Json = self.document["Resources"]
            self.parameters: Json = self.document.get("Parameters", {})
            self.types = {resource["Type"] for resource in self.resources.values()}
            needs = {
                name: set(_references(r)) | set(as_list(r.get("DependsOn", []))) for name, r in self.resources.items()
            }
            self.order = [name for name in TopologicalSorter(needs).static_order() if name in self.resources]
        except (ValueError, yaml.YAMLError, KeyError, TypeError, AttributeError, CycleError) as error:
            raise invalid(f"Template format error: {error!r}") from error
        named = {name for names in needs.values() for name in names if not name.startswith("AWS::")}
        if unresolved := named - self.resources.keys() - self.parameters.keys():
            raise invalid(f"Template format error: Unresolved resource dependencies {sorted(unresolved)}")
        if sections := self.document.keys() & {"Conditions", "Mappings", "Transform"}:
            raise not_simulated(f"the template sections {sorted(sections)}")

    async def lint(self, region: str) -> None:
        if errors := await asyncio.get_running_loop().run_in_executor(_LINTER, _lint_errors, self.body, region):
            raise invalid(f"Template error: {'; '.join(errors)}")


@cache
def _linter() -> Callable[..., Any]:
    # Imported late: it is slow to load, and only clusters with self-managed nodes need it installed.
    from cfnlint.api import ConfigMixIn, Runner, lint  # type: ignore[import-untyped]

    # Without them, each call would load the rules anew.
    return partial(lint, rules=Runner(ConfigMixIn()).rules)


@cache
def _lint_errors(body: str, region: str) -> list[str]:
    matches = _linter()(body, regions=[region])
    return [f"{match.rule.id} {match.message}" for match in matches if match.rule.id.startswith("E")]


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict):
        if "Ref" in value or "Fn::GetAtt" in value:
            yield as_list(value.get("Ref") or value["Fn::GetAtt"])[0].partition(".")[0]
        elif "Fn::Sub" in value:
            text, *own = as_list(value["Fn::Sub"])
            yield from (name.partition(".")[0] for name in _VARIABLE.findall(text) if not (own and name in own[0]))
        yield from _references(list(value.values()))


def evaluate(value: Any, lookup: Lookup) -> Any:
    if isinstance(value, list):
        return [result for item in value if (result := evaluate(item, lookup)) is not NO_VALUE]
    if not isinstance(value, dict):
        return value
    members = {key: result for key, item in value.items() if (result := evaluate(item, lookup)) is not NO_VALUE}
    name = next(iter(members), "")
    if len(members) == 1 and (name == "Ref" or name.startswith("Fn::")):
        return _call(name, members[name], lookup)
    return members


def _call(function: str, argument: Any, lookup: Lookup) -> Any:
    match function, as_list(argument):
        case "Ref" | "Fn::GetAtt", path:
            return lookup(".".join(path))
        case "Fn::Base64", [text]:
            return base64.b64encode(text.encode()).decode()
        case "Fn::Join", [separator, parts]:
            return separator.join(map(str, parts))
        case "Fn::Split", [separator, text]:
            return text.split(separator)
        case "Fn::Select", [index, items]:
            return items[int(index)]
        case "Fn::Sub", [text, *own]:
            variables = own[0] if own else {}
            filled = _VARIABLE.sub(lambda m: str(variables[m[1]] if m[1] in variables else lookup(m[1])), text)
            return filled.replace("${!", "${")
    raise not_simulated(f"this use of {function}")
