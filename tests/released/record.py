"""Records this version's database, for every later one to open: `./dev test tests/released/record.py`.

Its name keeps it out of the usual run. The sandbox forgets everything, so the recording also holds the calls that bring
a new Google project to where the jobs in flight left the old one. Its key and token guard nothing but itself.
"""

import gzip
import json
import tomllib
from pathlib import Path

from devtools.paths import ROOT
from harness import specs
from harness.api import Api, expect, path_of
from harness.servers import Receiver, Server, config_file

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
GKE = "container.projects.locations.clusters"


def relay_to(url):
    origin = Api(url)

    def answer(request):
        headers = {name: request.headers[name] for name in ("authorization", "content-type") if name in request.headers}
        reply = origin.request(request.method, request.path, content=request.body, headers=headers)
        return reply.status_code, {"Content-Type": "application/json"}, reply.content

    return Server(answer)


def test_record(stack):
    cloud = stack.cloud
    with Receiver(stack.directory) as receiver:
        service = stack.serve(config=config_file(stack, receiver.endpoint("all")))
        api, finished = service.api, specs.example("eks-full", cloud.account) + specs.example("cross-cloud")
        finished[0]["spec"]["eks"]["selfManagedNodeGroups"]["batch"]["ssh"] = {"generateKey": True}
        # One that ends with its root is never renewed, so no later build calls the recorded members.
        finished[-1]["spec"]["certificates"] = {"intermediateLifetime": "10y"}
        expect(api.put("/v1/secrets/hook", content="what the hook's sender knows"), 200)
        hook = {"source": "github", "repository": "a/b", "secretRef": "hook", "template": "small"}
        definitions = [specs.team("payments"), specs.gke_template("small"), specs.document("Hook", "previews", hook)]
        api.define(*definitions)
        api.provision(*finished)
        viewer = expect(api.post("/v1/tokens", json={"name": "portal", "team": "default", "role": "viewer"}), 201)
        service.stop()

    steady, doomed, half_made, queued = map(specs.small_gke_cluster, ["steady", "doomed", "half-made", "queued"])
    just_begun = specs.eks_cluster("just-begun", eks={"loadBalancerController": None, "addons": None})
    with relay_to(cloud.env["MESHWRIGHT_GKE_ENDPOINT"]) as relay:
        service = stack.serve(gke_endpoint=relay.url, compute_endpoint=relay.url)
        service.api.provision(steady, doomed)
        # One call takes effect and is not answered. The others are about to be sent.
        cloud.fault("hold", f"{GKE}.create")
        cloud.fault("hold", "*", cloud="aws", mutating=True, when="before")
        in_flight = [service.api.submit(half_made)]
        cloud.wait_until_held(f"{GKE}.create")
        cloud.fault("hold", "*.delete", when="before")
        in_flight += [service.api.start_deleting(doomed), service.api.submit(just_begun)]
        cloud.wait_until_held(f"{GKE}*.delete")
        cloud.wait_until_held("ec2:CreateVpc")
        service.kill()
        posts = [[it.path.partition("?")[0], json.loads(it.body)] for it in relay.requests if it.method == "POST"]

    api = stack.serve(role="api").api
    in_flight.append(api.submit(queued))
    recording = {
        "key": stack.key,
        "token": viewer["token"],
        "account": cloud.account,
        "charts": cloud.env["MESHWRIGHT_CHART_MIRROR"],
        "googlePosts": posts,
        "finished": [*finished, steady],
        "definitions": definitions,
        "inFlight": in_flight,
        "unfinished": [half_made, just_begun, queued],
        "answers": {path: api.read(path) for path in ["/v1/jobs", "/v1/secrets", *map(path_of, finished)]},
    }
    directory = Path(__file__).with_name(VERSION)
    directory.mkdir(exist_ok=True)
    for name, text in {
        "database.sql": stack.postgres.dump(stack.database),
        "facts.json": json.dumps(recording),
    }.items():
        (directory / f"{name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    assert [api.job(job)["state"] for job in in_flight] == ["running", "running", "running", "queued"]
