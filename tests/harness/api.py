"""A client of the service's HTTP API."""

import json
import ssl
import time
from dataclasses import dataclass

import httpx
import yaml

from harness.waiting import PATIENCE, eventually

ENDED = {"succeeded", "failed", "cancelled"}
# Loading root certificates anew for each client would cost more than most tests' requests.
_TLS = ssl.create_default_context()
_COLLECTIONS = {"Cluster": "clusters", "Mesh": "meshes", "Team": "teams", "Template": "templates", "Hook": "hooks"}


def path_of(document):
    return f"/v1/{_COLLECTIONS[document['kind']]}/{document['metadata']['name']}"


def expect(response, status):
    """The JSON of an answer that must have this status."""
    request = response.request
    assert response.status_code == status, (
        f"{request.method} {request.url} answered {response.status_code}, not {status}: {response.text}"
    )
    return response.json()


def problem(response, status):
    """The body of an answer that must be an RFC 9457 problem with this status."""
    body = expect(response, status)
    assert response.headers["content-type"].startswith("application/problem+json"), response.headers
    assert body.get("status") == status, body
    assert body.get("code"), body
    assert body.get("title"), body
    return body


def faults(response):
    """The messages of a 422, by path."""
    return {fault["path"]: fault["message"] for fault in problem(response, 422)["errors"]}


@dataclass(frozen=True)
class Event:
    id: str
    name: str
    data: dict


class Api(httpx.Client):
    """Plain HTTP through `get`, `put` and the rest, and the usual sequences as methods that assert success."""

    def __init__(self, url, token=None, verify=_TLS):
        super().__init__(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=60,
            trust_env=False,
            verify=verify,
            # No connection is kept, so the client works across restarts of the service.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def as_role(self, role, team="default", name=None, **more):
        """A client with a new token."""
        wanted = {"name": name or f"{team}-{role}", "team": team, "role": role, **more}
        return Api(self.base_url, expect(self.post("/v1/tokens", json=wanted), 201)["token"])

    def read(self, path, **query):
        return expect(self.get(path, params=query), 200)

    def send_yaml(self, method, path, text):
        return self.request(method, path, content=text, headers={"Content-Type": "application/yaml"})

    def apply(self, *documents):
        """Submits documents together and gives their jobs' ids."""
        answer = expect(self.send_yaml("POST", "/v1/apply", yaml.safe_dump_all(documents)), 202)
        return [item["job"]["id"] for item in answer["items"]]

    def submit(self, document):
        """Puts one document and gives its job's id."""
        return expect(self.put(path_of(document), json=document), 202)["job"]["id"]

    def define(self, *documents):
        """Applies teams, templates and hooks, and gives their receipts."""
        return expect(self.post("/v1/apply", json=documents), 200)["items"]

    def provision(self, *documents):
        for job in self.apply(*documents):
            self.wait(job)

    def settle(self, document):
        """Puts a document, whatever that destroys. Afterwards nothing may be left to plan, and nothing may differ."""
        path = path_of(document)
        self.wait(expect(self.put(path, json=document, params={"allowDestructive": "true"}), 202)["job"]["id"])
        assert expect(self.put(path, json=document, params={"dryRun": "true"}), 200)["plan"]["changes"] == []
        assert self.drift(path) == []

    def act(self, path, action):
        self.wait(expect(self.post(f"{path}/{action}"), 202)["job"]["id"])

    def drift(self, path):
        """What a new check finds."""
        self.act(path, "drift-check")
        return self.read(path)["status"]["drift"]

    def start_deleting(self, document, **query):
        return expect(self.delete(path_of(document), params=query), 202)["job"]["id"]

    def retry(self, job):
        """Gives the id of the job that goes on."""
        return expect(self.post(f"/v1/jobs/{job}/retry"), 202)["job"]["id"]

    def remove(self, *documents):
        """Deletes objects, the last first, and waits until they are gone."""
        jobs = [self.start_deleting(document) for document in reversed(documents)]
        for job in jobs:
            self.wait(job)
        for document in documents:
            problem(self.get(path_of(document)), 404)

    def job(self, job):
        return self.read(f"/v1/jobs/{job}")

    def steps(self, job):
        return self.items(f"/v1/jobs/{job}/steps")

    def items(self, path, **query):
        """Every page of a list."""
        page = self.read(path, **query)
        found = page["items"]
        while cursor := page.get("nextCursor"):
            page = self.read(path, **query, cursor=cursor)
            found += page["items"]
        return found

    def wait(self, job, state="succeeded", timeout=PATIENCE):
        """Waits for a job to end, which it must do in this state."""
        deadline = time.monotonic() + timeout
        while True:
            seen = self.read(f"/v1/jobs/{job}", wait="5s")
            if seen["state"] in ENDED or time.monotonic() > deadline:
                break
        assert seen["state"] == state, f"expected the job to be {state}, but {self.explain(job)}"
        return seen

    def wait_for_step(self, job, matches, what):
        """Waits for a step that `matches`, and gives up as soon as the job ends without one."""
        return eventually(lambda: next(filter(matches, self.steps(job)), None), what, unless=lambda: self.ended(job))

    def ended(self, job):
        """How a job ended, in words, or None while it runs."""
        return self.explain(job) if self.job(job)["state"] in ENDED else None

    def explain(self, job):
        seen = self.job(job)
        lines = [f"job {job} is {seen['state']} (error: {seen.get('error')})"]
        lines += [
            f"  {step['state']}: {step['action']} {step['name']}, attempt {step['attempts']}: {step.get('message')}"
            for step in self.steps(job)
            if step["state"] in {"running", "waiting", "failed"}
        ]
        return "\n".join(lines)

    def events(self, job, headers=None, **query):
        """A job's server-sent events, as they come, until the service ends the stream."""
        deadline = time.monotonic() + PATIENCE
        with self.stream("GET", f"/v1/jobs/{job}/events", headers=headers, params=query) as response:
            assert response.status_code == 200, response.read()
            assert response.headers["content-type"].startswith("text/event-stream"), response.headers
            fields = {}
            for line in response.iter_lines():
                assert time.monotonic() < deadline, f"the stream does not end: {self.explain(job)}"
                if line:
                    name, _, value = line.partition(":")
                    fields.setdefault(name, []).append(value.removeprefix(" "))
                    continue
                if "data" in fields:
                    yield Event(fields["id"][-1], fields["event"][-1], json.loads("\n".join(fields["data"])))
                fields = {}
