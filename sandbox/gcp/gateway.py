"""The front of both APIs: routes by the discovery documents, checks tokens and bodies, and passes the faults."""

import json
from collections.abc import Callable
from functools import partial

from aiohttp import web

from sandbox.calls import Call
from sandbox.cloud import Json
from sandbox.faults import Rule
from sandbox.gcp import catalog, discovery, permissions, protos
from sandbox.gcp.compute import api as compute
from sandbox.gcp.errors import GoogleError, invalid, status_for
from sandbox.gcp.gke import api as gke
from sandbox.gcp.project import Account, Request
from sandbox.traffic import Reply, Traffic


def _refusal(service: str, error: GoogleError) -> Reply:
    return Reply(web.json_response(error.body(service), status=error.http), error.reason or error.status)


class Exchange:
    def __init__(
        self,
        http: web.Request,
        text: str,
        account: Account,
        route: tuple[discovery.Method, tuple[str, ...]],
        traffic: Traffic,
    ) -> None:
        self._http, self._text, self._account, self._traffic = http, text, account, traffic
        self._method, self._parts = route
        self._service = self._method.id.partition(".")[0]
        place = catalog.region_of([*self._parts, ""][1])
        mutating = http.method != "GET" and not self._method.id.rpartition(".")[2].startswith(("wait", "list"))
        region = place if place in catalog.ZONES else "global"
        self.call = Call("gcp", account.id, region, account.email, self._service, self._method.id, mutating)
        self.call.permission = permissions.needed_by(self._method.id)
        self.fingerprint = f"{account.id} {http.method} {http.path} {text}"

    async def apply(self) -> Reply:
        try:
            request = self._request()
            answer = await (compute if self._service == "compute" else gke).call(self._method.id, request)
        except GoogleError as error:
            return _refusal(self._service, error)
        schema = self._method.response or ""
        # An answer that Google would not give is the sandbox's own fault, so it is a crash and no refusal.
        if faults := discovery.document(self._service).faults(schema, answer):
            raise AssertionError(f"the answer to {self._method.id} breaks the discovery document: {faults}")
        if self._service == "container":
            answer = protos.write(schema, answer, "enum-encoding=int" in self._http.query.get("$alt", ""))
        hide = partial(request.project.hide, request.created) if request.created else None
        return Reply(web.json_response(answer), hide=hide)

    def _request(self) -> Request:
        project = self._account.projects.get(self._parts[0])
        if project is None:
            raise GoogleError("PERMISSION_DENIED", f"Permission denied on resource project {self._parts[0]}.")
        path = self._http.path[self._http.path.index("projects/") :].partition(":")[0]
        return Request(project, path, self._parts[1:], self._http.query, self._body(), self._failure)

    def _body(self) -> Json:
        if not (schema := self._method.request):
            return {}
        try:
            body: Json = json.loads(self._text or "{}")
        except ValueError as error:
            raise invalid("Invalid JSON payload received.") from error
        if self._service == "container":
            body = protos.read(schema, body)
        if faults := discovery.document(self._service).faults(schema, body):
            raise invalid(f"Invalid JSON payload received. {'; '.join(faults)}")
        return body

    def _failure(self) -> GoogleError | None:
        striking = self._traffic.faults.striking(self.call, self.fingerprint, lambda it: it.effect == "fail-operation")
        return next((GoogleError(fault.rule.code or "INTERNAL", fault.rule.message) for fault in striking), None)

    def refuse(self, rule: Rule) -> Reply:
        if rule.effect == "fail":
            return _refusal(self._service, GoogleError(status_for(rule.status), rule.message, rule.code, rule.status))
        if self._service == "compute":
            return _refusal("compute", GoogleError("PERMISSION_DENIED", "Rate Limit Exceeded", "rateLimitExceeded"))
        return _refusal("container", GoogleError("RESOURCE_EXHAUSTED", "Too many requests.", "RATE_LIMIT_EXCEEDED"))


async def handle(traffic: Traffic, owner: Callable[[str], Account | None], http: web.Request) -> web.Response:
    service = "compute" if http.path.startswith("/compute/") else "container"
    account = owner(http.headers.get("Authorization", "").removeprefix("Bearer "))
    route = discovery.document(service).find(http.method, http.path)
    if account is None:
        return _refusal(service, GoogleError("UNAUTHENTICATED", "Request had invalid credentials.")).response
    if route is None:
        return _refusal(service, GoogleError("NOT_FOUND", f"The API has no {http.method} {http.path}.")).response
    return await traffic.serve(http, Exchange(http, await http.text(), account, route, traffic))
