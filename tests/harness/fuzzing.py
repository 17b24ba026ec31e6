"""Hooks that schemathesis loads into its own process.

Left alone, it sends random names and several bad parts at once, and so meets little but 404 and 400. These hooks give
each operation objects of its own, and most requests only one generated part. The others are the document's examples.
"""

import hmac
import itertools
import json
import os
import random
import re
from collections import Counter, defaultdict
from pathlib import Path

import schemathesis
from schemathesis.core import NOT_SET

from harness import openapi
from harness.api import Api, expect, path_of

# What the test has prepared: `url`, `token`, the `ready` cluster, the `delivery` of the webhook `chat`, and the `log`.
WORLD = json.loads(os.environ["FUZZED_WORLD"])
API = Api(WORLD["url"], WORLD["token"])
SECRET = "what the hook's sender knows"
# The coverage phase has thousands of cases for a document, so it is thinned out.
COVERAGE = 12

KINDS = {"clusters": "Cluster", "meshes": "Mesh", "teams": "Team", "templates": "Template", "hooks": "Hook"}
NEEDS = {"Mesh": ["Cluster"], "Hook": ["Secret", "Template"]}
NEED_A_READY_CLUSTER = {"getKubeconfig", "getSshKey", "issueCredentials", "listClusterResources", "getCluster"}

_numbers = itertools.count()
_sent, _offered, _targets = Counter(), Counter(), {}
_dice = defaultdict(lambda: random.Random(1))


def renamed(example, name):
    return json.loads(re.sub(r"\b(shop|preview|github-webhook)\b", name, json.dumps(example)))


def make(kind, name):
    """Stores the example of a kind under this name, and gives the answer."""
    make_needs(kind, name)
    if kind == "Secret":
        return expect(API.put(f"/v1/secrets/{name}", content=SECRET), 200)
    document = renamed(openapi.SCHEMAS[kind]["examples"][0], name)
    return API.put(path_of(document), json=document).raise_for_status().json()


def make_needs(kind, name):
    for needed in NEEDS.get(kind, []):
        make(needed, name)


def new_target(operation):
    """A name for the examples' objects, and path parameters that lead to something real."""
    name, (_, _, collection, *_) = f"n{next(_numbers)}", f"{operation['path']}/".split("/")
    kind = {**KINDS, "secrets": "Secret"}.get(collection)
    if operation["operationId"] in NEED_A_READY_CLUSTER:
        return name, {"name": WORLD["ready"]}
    if collection == "webhooks":
        return name, {"name": "chat", "id": WORLD["delivery"]}
    if collection == "tokens":
        return name, {"id": expect(API.post("/v1/tokens", json={"name": name, "role": "viewer"}), 201)["id"]}
    if collection == "jobs":
        job = make("Cluster", name)["job"]["id"]
        # No worker runs, so only this ends its stream and its waits.
        if operation["operationId"] != "cancelJob":
            expect(API.post(f"/v1/jobs/{job}/cancel"), 202)
        return name, {"id": job}
    if operation["operationId"] in {f"create{kind}", "adoptCluster"}:
        make_needs(kind, name)
    elif kind:
        make(kind, name)
    return name, {"name": name}


def generated_part(case, dice):
    """The name of the one parameter, or else `body`, that stays as it was generated. None stands for all."""
    if case.meta.phase.name == "coverage":
        changed = case.meta.phase.data
        return "body" if changed.parameter_location == "body" else changed.parameter
    parts = [*case.path_parameters, *case.query, *case.headers, *["body"] * 4 * (case.body is not NOT_SET)]
    return dice.choice([None, *sorted(parts)])


@schemathesis.hook
def filter_case(_, case):
    if case.meta.phase.name != "coverage":
        return True
    _offered[case.operation.label] += 1
    return _dice[case.operation.label].random() < COVERAGE / _offered[case.operation.label] / 3


@schemathesis.hook
def before_call(_, case, kwargs):
    operation = openapi.OPERATIONS[case.operation.definition.raw["operationId"]]
    id_, dice = operation["operationId"], _dice[case.operation.label]
    _sent[id_] += 1
    # An operation's first request is its example, as it stands in the document.
    part = generated_part(case, dice) if _sent[id_] > 1 else ""
    if part is not None:
        aim(case, operation, part, dice)
    if id_ == "listUnknownResources":
        # A search of every region takes long.
        case.query.setdefault("regions", "us-west-2")


def aim(case, operation, part, dice):
    """Makes all of the request valid, but for one part."""
    if (id_ := operation["operationId"]) not in _targets:
        _targets[id_] = new_target(operation)
    name, real = _targets[id_]
    case.path_parameters = {key: value if key == part else real[key] for key, value in case.path_parameters.items()}
    case.query = {key: value for key, value in case.query.items() if key == part}
    case.headers = {key: value for key, value in case.headers.items() if key in (part, "Authorization")}
    if part and "dryRun" in json.dumps(operation.get("parameters")) and dice.random() < 0.2:
        case.query.setdefault("dryRun", "true")

    if "requestBody" in operation and part != "body":
        case.media_type, content = min(operation["requestBody"]["content"].items())
        case.body = renamed(openapi.examples(content)[0], name)
    elif isinstance(case.body, dict) and isinstance(case.body.get("metadata"), dict) and dice.random() < 0.8:
        case.body = {**case.body, "metadata": {**case.body["metadata"], "name": name}}
    if id_ == "deliverToHook" and case.body is not NOT_SET:
        case.body = case.body if isinstance(case.body, bytes) else json.dumps(case.body).encode()
        case.headers["X-Hub-Signature-256"] = f"sha256={hmac.new(SECRET.encode(), case.body, 'sha256').hexdigest()}"


@schemathesis.hook
def after_call(_, case, response):
    id_ = case.operation.definition.raw["operationId"]
    with Path(WORLD["log"]).open("a") as log:
        print(id_, response.status_code, file=log)
    is_used_up = id_.startswith(("create", "delete", "revoke", "cancel", "retry")) and "dryRun" not in case.query
    if is_used_up and response.status_code < 300:
        _targets.pop(id_, None)
