"""Every operation of the OpenAPI document, tried with no token, with each role and from another team.

An operation that `EXPECTED` lacks fails, so a new route cannot ship before someone has said who may use it.
"""

import re
import uuid
from dataclasses import dataclass

import pytest

from harness import specs
from harness.api import Api, expect, problem
from harness.openapi import OPERATIONS
from harness.servers import Receiver, config_file

ROLES = ["viewer", "developer", "operator", "admin"]
# The team that owns everything here, and the name of all that it owns.
OWNER = "zebra"
CLUSTER, MESH = specs.eks_cluster(OWNER), specs.mesh(OWNER, member=OWNER)
TEAM, TEMPLATE = specs.team(OWNER), specs.gke_template(OWNER, teams=[OWNER])
HOOK = specs.document("Hook", OWNER, {"source": "github", "repository": "a/b", "secretRef": "hook", "template": OWNER})
RELABEL = {"metadata": {"labels": {"walked": "yes"}}}


@dataclass(frozen=True)
class Expected:
    # The lowest role that is let in, or None for a route that takes no token.
    role: str | None
    # What the owner's viewer gets, and what another team's operator gets when it aims at what the owner has.
    viewer: int
    outsider: int
    body: object = None
    # Whether a viewer may send it as a dry run.
    plans: bool = False
    reveals: bool = False


PUBLIC = Expected(None, 200, 200)
LIST = Expected("viewer", 200, 200)
READ = Expected("viewer", 200, 404)
ACTION = Expected("operator", 403, 404)
FOR_ADMINS = Expected("admin", 403, 403)


def of_documents(kind, kinds, document):
    return {
        f"list{kinds}": LIST,
        f"get{kind}": READ,
        # Names are shared by all teams, so a write learns that one is taken.
        f"create{kind}": Expected("operator", 403, 409, document, plans=True),
        f"put{kind}": Expected("operator", 403, 409, document, plans=True),
        f"patch{kind}": Expected("operator", 403, 404, RELABEL, plans=True),
        f"delete{kind}": Expected("operator", 403, 404, plans=True),
    }


def written_by_admins(kind, kinds, document):
    writes = {f"{verb}{kind}": Expected("admin", 403, 403, document) for verb in ("create", "put", "patch", "delete")}
    return of_documents(kind, kinds, document) | writes


def of_objects(kind, kinds, document):
    return {
        **of_documents(kind, kinds, document),
        f"list{kind}Resources": READ,
        f"check{kind}Drift": ACTION,
        f"repair{kind}": Expected("operator", 403, 404, plans=True),
        f"refresh{kind}": Expected("operator", 403, 404, plans=True),
        f"extend{kind}": ACTION,
    }


EXPECTED = {
    "checkHealth": PUBLIC,
    "checkReadiness": PUBLIC,
    "getMetrics": PUBLIC,
    "getOpenApi": PUBLIC,
    "getSchema": PUBLIC,
    "apply": Expected("operator", 403, 409, [CLUSTER, MESH], plans=True),
    **of_objects("Cluster", "Clusters", CLUSTER),
    **of_objects("Mesh", "Meshes", MESH),
    **written_by_admins("Team", "Teams", TEAM),
    **written_by_admins("Template", "Templates", TEMPLATE),
    "getTemplateSchema": READ,
    "instantiateTemplate": Expected("operator", 403, 404, {"name": "walk"}, plans=True),
    **of_documents("Hook", "Hooks", HOOK),
    "listHookEnvironments": READ,
    # No token stands in for a signature.
    "deliverToHook": Expected(None, 401, 401, {}),
    # All teams share the account here.
    "adoptCluster": Expected("operator", 403, 403, {"eks": {"region": "us-west-2"}}),
    # The cluster is never ready here.
    "getKubeconfig": Expected("viewer", 409, 404),
    "issueCredentials": Expected("developer", 403, 404, {"role": "view"}, reveals=True),
    "getSshKey": Expected("operator", 403, 404, reveals=True),
    "rotateMesh": Expected("operator", 403, 404, {"target": "root"}),
    "listSecrets": LIST,
    "getSecret": READ,
    # Each team has its own names, so this writes the outsider's secret, and the owner's stays as it is.
    "putSecret": Expected("operator", 403, 200, {"value": "the outsider's"}),
    "deleteSecret": ACTION,
    "listJobs": LIST,
    "getJob": READ,
    "listSteps": READ,
    "followJob": READ,
    "cancelJob": ACTION,
    "retryJob": ACTION,
    "listAccounts": LIST,
    # All teams share the account here. test_doctor.py has one that is closed.
    "checkAccount": Expected("operator", 403, 200),
    "listUnknownResources": FOR_ADMINS,
    "listBackstageEntities": LIST,
    "listWebhooks": LIST,
    "listDeliveries": READ,
    "retryDelivery": ACTION,
    "getCaller": LIST,
    "createToken": Expected("admin", 403, 403, {"name": "walk", "team": OWNER, "role": "admin"}),
    "listTokens": FOR_ADMINS,
    "getToken": FOR_ADMINS,
    "revokeToken": FOR_ADMINS,
    "confirmToken": FOR_ADMINS,
    "confirmTokens": FOR_ADMINS,
    "suspendTokens": FOR_ADMINS,
    "listAuditRecords": Expected("operator", 403, 200),
}


class World:
    def __init__(self, service):
        self.admin = service.api
        self.nobody = Api(service.url)
        self.own = {role: self.admin.as_role(role, OWNER) for role in ROLES}
        operator = self.own["operator"]
        expect(operator.put(f"/v1/secrets/{OWNER}", content="the owner's"), 200)
        expect(operator.put("/v1/secrets/hook", content="what the hook's sender knows"), 200)
        self.admin.define(TEAM, TEMPLATE)
        operator.define(HOOK)
        job = operator.apply(CLUSTER, MESH)[0]
        # So that its event stream ends, and a retry would change something.
        expect(operator.post(f"/v1/jobs/{job}/cancel"), 202)
        self.ids = {"jobs": job, "tokens": self.admin.items("/v1/tokens", team=OWNER)[0]["id"]}
        self.ids["webhooks"] = self.admin.items(f"/v1/webhooks/{OWNER}/deliveries")[0]["id"]

    def path(self, template):
        own_id = self.ids.get(template.split("/")[2]) if template.startswith("/v1/") else None
        return re.sub(r"\{[^}]+\}", own_id or "1", template.replace("{name}", OWNER))

    def owned(self):
        lists = ["clusters", "meshes", "jobs", "secrets", "teams", "templates", "hooks", f"webhooks/{OWNER}/deliveries"]
        found = [self.admin.items(f"/v1/{name}", asTeam=OWNER) for name in lists]
        assert all(found)
        return found, self.admin.items("/v1/tokens", team=OWNER)


@pytest.fixture(scope="module")
def world(light_module_stack):
    with Receiver(light_module_stack.directory) as receiver:
        config = config_file(light_module_stack, receiver.endpoint(OWNER, team=OWNER))
        yield World(light_module_stack.serve(role="api", config=config))


def test_every_expectation_has_its_operation():
    assert set(EXPECTED) - set(OPERATIONS) == set()


@pytest.mark.parametrize("operation", OPERATIONS)
def test_who_may_use(world, operation):
    assert operation in EXPECTED, f"say in EXPECTED who may use {operation}"
    expected, method, template = EXPECTED[operation], OPERATIONS[operation]["method"], OPERATIONS[operation]["path"]
    path, before = world.path(template), world.owned()

    def send(api, to=path, **query):
        return api.request(method, to, params=query, json=expected.body)

    anonymous = send(world.nobody)
    assert anonymous.status_code == (401 if expected.role else expected.outsider), anonymous.text
    assert OWNER not in anonymous.text

    seen = send(world.own["viewer"])
    assert seen.status_code == expected.viewer, seen.text

    outsider = world.admin.as_role("operator", f"outside-{uuid.uuid4().hex[:8]}")
    foreign = send(outsider)
    assert foreign.status_code == expected.outsider, foreign.text
    if "{" not in template and expected.body is None:
        assert OWNER not in foreign.text
        assert world.ids["jobs"] not in foreign.text
    if foreign.status_code == 404:
        # What is another team's cannot be told from what does not exist.
        real, unused = (OWNER, "nowhere") if OWNER in path else (world.ids["jobs"], str(uuid.uuid4()))
        assert send(outsider, path.replace(real, unused)).text.replace(unused, real) == foreign.text

    if expected.role:
        for role, api in world.own.items():
            # A handler refuses the unknown parameter before it does anything, so 400 means "let in".
            problem(send(api, unknown=1), 400 if ROLES.index(role) >= ROLES.index(expected.role) else 403)
        if method != "GET":
            planned = send(world.own["viewer"], dryRun="true")
            assert (planned.status_code != 403) == expected.plans, planned.text
        if expected.plans:
            assert send(outsider, dryRun="true").status_code == expected.outsider

    assert world.owned() == before
    recorded = {record["requestId"]: record["status"] for record in world.admin.items("/v1/audit", operation=operation)}
    for answer in (anonymous, seen, foreign):
        is_audited = method != "GET" or expected.reveals
        assert recorded.get(answer.headers["X-Request-Id"]) == (answer.status_code if is_audited else None)


@pytest.mark.parametrize("path", ["/", "/docs", "/console/main.js", "/console/swagger-ui/swagger-ui.css"])
def test_the_consoles_files_are_the_same_for_everyone(world, path):
    anonymous = world.nobody.get(path)
    assert anonymous.status_code == 200
    assert anonymous.text == world.own["admin"].get(path).text
    assert anonymous.headers["X-Request-Id"] not in {record["requestId"] for record in world.admin.items("/v1/audit")}
    problem(world.admin.post(path), 405)
