"""Senders of webhooks. The payloads have the shapes of GitHub's and GitLab's, with few of the fields that go unread."""

import base64
import hmac
import itertools
import json
from datetime import UTC, datetime, timedelta

from standardwebhooks import Webhook

from harness import specs
from harness.api import Api, expect

TOKEN = "the secret that was pasted into the form"
KEY = "whsec_" + base64.b64encode(b"k" * 32).decode()
START = datetime(2026, 1, 5, 9, tzinfo=UTC)
_numbers = itertools.count()


class Sender:
    """A hook of a team of its own, and whoever sends to it. Events are in GitHub's words, at a second of the day."""

    source, prefix, secret, repository = "github", "pr", TOKEN, "example/shop"

    def __init__(self, stack, name=None, **spec):
        self.name = name or f"h{next(_numbers)}"
        self.team, self.http = stack.api.as_role("operator", self.name), Api(stack.api.base_url)
        self.path = f"/v1/hooks/{self.name}"
        expect(self.team.put("/v1/secrets/key", content=self.secret + "\n"), 200)
        own = {"source": self.source, "repository": self.repository, "secretRef": "key", "template": "env"}
        self.team.define(specs.document("Hook", self.name, own | {"values": {"note": "${event.commit}"}} | spec))

    def payload(self, action, at, number, commit, fork):
        home = {"id": 1, "full_name": "Example/Shop", "fork": True}
        source = {False: home, True: {"id": 2, "full_name": "stranger/shop", "fork": True}, "deleted": None}[fork]
        request = {
            "number": number,
            "state": "closed" if action == "closed" else "open",
            "updated_at": at.strftime("%FT%TZ"),
            "head": {"ref": "fix/cart", "sha": commit, "repo": source},
            "base": {"ref": "main", "sha": "0" * 40, "repo": home},
        }
        return {"action": action, "number": number, "pull_request": request, "repository": home}

    def headers(self, body, secret):
        signature = hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
        return {"X-GitHub-Event": "pull_request", "X-Hub-Signature-256": f"sha256={signature}"}

    def body(self, action, second=0, number=7, commit="aaa", fork=False):
        return json.dumps(self.payload(action, START + timedelta(seconds=second), number, commit, fork))

    def post(self, body):
        return self.http.post(self.path, content=body, headers=self.headers(body, self.secret))

    def send(self, *event, **details):
        """Gives the result."""
        answer = self.post(self.body(*event, **details))
        return expect(answer, 200 if answer.json().get("result") == "ignored" else 202)["result"]

    def cluster(self, number=7):
        return self.team.get(f"/v1/clusters/{self.name}--{self.prefix}{number}").json()

    def state(self, number=7):
        """The commit that the environment is at, or else `deleting` or None."""
        cluster = self.cluster(number)
        if "metadata" not in cluster:
            return None
        return "deleting" if "deletedAt" in cluster["status"] else cluster["metadata"]["annotations"]["note"]

    def environments(self):
        return self.team.items(f"{self.path}/environments")


class GitLab(Sender):
    source, prefix, time_format = "gitlab", "mr", "%F %T UTC"

    def payload(self, action, at, number, commit, fork):
        words = {"opened": "open", "reopened": "reopen", "closed": "merge" if number % 2 else "close"}
        attributes = {
            "id": 9000 + number,
            "iid": number,
            "action": words.get(action, "update"),
            "state": {"merge": "merged", "close": "closed"}.get(words.get(action), "opened"),
            "updated_at": at.strftime(self.time_format),
            "source_branch": "fix/cart",
            "source_project_id": {False: 1, True: 2, "deleted": None}[fork],
            "target_project_id": 1,
            "last_commit": {"id": commit},
        } | ({"oldrev": "0" * 40} if action == "synchronize" else {})
        project = {"id": 1, "path_with_namespace": "example/shop"}
        return {"object_kind": "merge_request", "project": project, "object_attributes": attributes}

    def headers(self, body, secret):
        return {"X-Gitlab-Event": "Merge Request Hook", "X-Gitlab-Token": secret}


def signed(body, secret, age=timedelta()):
    at, name = datetime.now(UTC) - age, f"msg_{next(_numbers)}"
    signature = Webhook(secret).sign(name, at, body)
    return {"webhook-id": name, "webhook-timestamp": str(int(at.timestamp())), "webhook-signature": signature}


class SigningGitLab(GitLab):
    secret, time_format = KEY, "%FT%T.000Z"
    headers = staticmethod(signed)


class Generic(Sender):
    source, secret, repository = "generic", KEY, None
    headers = staticmethod(signed)

    def payload(self, action, at, number, commit, fork):
        kind = {"closed": "close", "labeled": "label"}.get(action, "open")
        data = {"id": f"pr{number}", "branch": "fix/cart", "commit": commit}
        return {"type": f"environment.{kind}", "timestamp": at.isoformat(), "data": data}
