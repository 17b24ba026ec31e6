"""The IAM Credentials API: one account's principal gets a token of another's."""

import json
import re
import secrets
from collections.abc import Iterable
from datetime import timedelta

from aiohttp import web

from sandbox.calls import Call
from sandbox.clock import now
from sandbox.cloud import Json
from sandbox.faults import Rule
from sandbox.gcp import discovery
from sandbox.gcp.errors import GoogleError, invalid, not_simulated, status_for
from sandbox.gcp.project import Account
from sandbox.traffic import Reply, Traffic

ROUTE = "/v1/projects/{project}/serviceAccounts/{email}:generateAccessToken"

_SERVICE = "iamcredentials"
_METHOD = f"{_SERVICE}.projects.serviceAccounts.generateAccessToken"
_PERMISSION = "iam.serviceAccounts.getAccessToken"
_SUFFICIENT_SCOPES = {f"https://www.googleapis.com/auth/{name}" for name in ("cloud-platform", "iam")}
_LONGEST_LIFETIME = 3600


def _refusal(error: GoogleError) -> Reply:
    return Reply(web.json_response(error.body(_SERVICE), status=error.http), error.reason or error.status)


class _Exchange:
    def __init__(self, http: web.Request, text: str, caller: Account, token: str, accounts: list[Account]) -> None:
        self._path, self._text, self._caller, self._accounts = http.match_info, text, caller, accounts
        self._scopes = caller.tokens[token]
        self.call = Call("gcp", caller.id, "global", caller.email, _SERVICE, _METHOD, False, permission=_PERMISSION)
        self.fingerprint = f"{caller.id} {http.path} {text}"

    async def apply(self) -> Reply:
        try:
            return Reply(web.json_response(self._generate()))
        except GoogleError as error:
            return _refusal(error)

    def refuse(self, rule: Rule) -> Reply:
        if rule.effect == "fail":
            return _refusal(GoogleError(status_for(rule.status), rule.message, rule.code, rule.status))
        return _refusal(GoogleError("RESOURCE_EXHAUSTED", "Too many requests.", "RATE_LIMIT_EXCEEDED"))

    def _generate(self) -> Json:
        if not _SUFFICIENT_SCOPES.intersection(self._scopes):
            message = "Request had insufficient authentication scopes."
            raise GoogleError("PERMISSION_DENIED", message, "ACCESS_TOKEN_SCOPE_INSUFFICIENT")
        scopes, seconds = self._wanted()
        named = (account for account in self._accounts if account.email == self._path["email"])
        target = next((account for account in named if self._caller.id in account.token_creators), None)
        if target is None:
            message = f"Permission '{_PERMISSION}' denied on resource (or it may not exist)."
            raise GoogleError("PERMISSION_DENIED", message, "IAM_PERMISSION_DENIED")
        token = f"ya29.c.{secrets.token_urlsafe()}"
        target.tokens[token] = scopes
        return {"accessToken": token, "expireTime": f"{now() + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"}

    def _wanted(self) -> tuple[list[str], float]:
        try:
            body = json.loads(self._text or "{}")
        except ValueError as error:
            raise invalid("Invalid JSON payload received.") from error
        if faults := discovery.document(_SERVICE).faults("GenerateAccessTokenRequest", body):
            raise invalid(f"Invalid JSON payload received. {'; '.join(faults)}")
        if body.get("delegates"):
            raise not_simulated("delegation chains")
        lifetime = re.fullmatch(r"(\d+(\.\d+)?)s", body.get("lifetime") or f"{_LONGEST_LIFETIME}s")
        if self._path["project"] != "-" or not body.get("scope") or not lifetime:
            raise invalid("Request contains an invalid argument.")
        if float(lifetime[1]) > _LONGEST_LIFETIME:
            raise invalid("The requested lifetime is longer than the organization's policy allows.")
        return body["scope"], float(lifetime[1])


async def handle(traffic: Traffic, accounts: Iterable[Account], http: web.Request) -> web.Response:
    token = http.headers.get("Authorization", "").removeprefix("Bearer ")
    caller = next((account for account in accounts if token in account.tokens), None)
    if caller is None:
        return _refusal(GoogleError("UNAUTHENTICATED", "Request had invalid credentials.")).response
    return await traffic.serve(http, _Exchange(http, await http.text(), caller, token, list(accounts)))
