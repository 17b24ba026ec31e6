"""The Helm chart, installed into a sandbox cluster. No container runs there, so the tests start the pods' binaries."""

import json
import signal
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from devtools.paths import ROOT
from harness import specs
from harness.container import Image
from harness.pod import container_of
from harness.servers import Receiver, section
from harness.waiting import eventually
from sandbox.kube import pki

CHART = str(ROOT / "charts" / "meshwright")
NAMESPACE = "platform"
IMAGE = {"image": {"repository": "registry.example.com:5000/meshwright"}}
ROLE = "arn:aws:iam::111122223333:role/meshwright"
GOOGLE_ACCOUNT = "meshwright@example-project.iam.gserviceaccount.com"


class Release:
    """The chart in a namespace that admits only restricted pods."""

    def __init__(self, stack, kubeconfig):
        self.stack, self.kube = stack, stack.kube_from(kubeconfig)
        self.authority = pki.new_authority("platform")
        self.kubectl("create", "namespace", NAMESPACE)
        self.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
        self.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/warn=restricted")
        self.secrets = {
            "database-url": stack.postgres.url(stack.database),
            "encryption-key": stack.key,
            "admin-token": stack.token,
        }
        self.store("meshwright", self.secrets)
        server = pki.new_server(self.authority, ["127.0.0.1"])
        self.store("meshwright-tls", {"tls.crt": server.certificate_pem, "tls.key": server.key_pem})
        self.store("cloud", stack.cloud.env)

    def kubectl(self, *arguments, stdin=None):
        return self.kube.run("kubectl", f"--namespace={NAMESPACE}", *arguments, stdin=stdin)

    def items(self, kinds):
        return json.loads(self.kubectl("get", kinds, "--output=json"))["items"]

    def store(self, name, data):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}
        self.kubectl("apply", "--filename=-", stdin=json.dumps(secret))

    def deploy(self, **values):
        """Installs or upgrades, and gives the pods once only new ones are left."""
        values = specs.merged({**IMAGE, "envFromSecrets": ["cloud"]}, values)
        command = ["helm", "upgrade", "--install", "meshwright", CHART, f"--namespace={NAMESPACE}", "--values=-"]
        done = self.kube.attempt(*command, "--wait", stdin=json.dumps(values))
        assert (done.returncode, done.stderr) == (0, "")

        def settled():
            pods = self.items("pods")
            return len(pods) == values.get("replicas", 2) and pods

        return eventually(settled, "the old pods to go")

    def run(self, pods, binary, running):
        """Starts the pods together, probes each as a kubelet would, and gives their containers and clients."""
        objects = self.items("secrets,configmaps")
        containers = [running.enter_context(container_of(pod, objects, binary, self.stack.directory)) for pod in pods]
        return containers, [self._probe(pod, container) for pod, container in zip(pods, containers, strict=True)]

    def _probe(self, pod, container):
        (spec,), notes = pod["spec"]["containers"], pod["metadata"]["annotations"]
        ports = {port["name"]: port["containerPort"] for port in spec["ports"]}
        ca = self.authority.certificate_pem
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            call = spec[probe]["httpGet"]
            assert ports[call["port"]] == container.port
            anyone = container.api(call["scheme"].lower(), ca_pem=ca)
            if probe == "startupProbe":
                container.wait_until_it_answers(anyone, call["path"])
            assert anyone.get(call["path"]).text == "ok\n"

        assert (notes["prometheus.io/scrape"], notes["prometheus.io/port"]) == ("true", str(container.port))
        assert (
            "meshwright_"
            in container.api(notes["prometheus.io/scheme"], ca_pem=ca).get(notes["prometheus.io/path"]).text
        )
        ((port,),) = [service["spec"]["ports"] for service in self.items("services")]
        assert ports[port["targetPort"]] == container.port
        return container.api(port["name"], self.stack.token, ca)


@pytest.fixture(scope="module")
def release(light_module_stack):
    cloud = light_module_stack.cloud
    cluster = cloud.control("POST", "/kube/clusters", {"name": "platform", "version": "v1.35.2", "nodes": 2})
    yield Release(light_module_stack, cluster["kubeconfig"])
    cloud.control("DELETE", f"/kube/clusters/{cluster['id']}")


def test_the_installed_pods_are_guarded_and_hold_no_secret_in_their_manifests(release):
    pods = release.deploy(identity={"awsRoleArn": ROLE, "googleServiceAccount": GOOGLE_ACCOUNT})
    spec = pods[0]["spec"]
    (container,) = spec["containers"]
    account = release.kube.get("serviceaccount", spec["serviceAccountName"], NAMESPACE)["metadata"]["annotations"]
    assert (account["eks.amazonaws.com/role-arn"], account["iam.gke.io/gcp-service-account"]) == (ROLE, GOOGLE_ACCOUNT)
    assert "kube-api-access" not in json.dumps(spec["volumes"])

    user = spec["securityContext"]
    assert f"{user['runAsUser']}:{user['runAsGroup']}" == f"{user['runAsUser']}:{user['fsGroup']}" == Image().user
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert (container["livenessProbe"]["httpGet"]["path"], container["readinessProbe"]["httpGet"]["path"]) == (
        "/healthz",
        "/readyz",
    )
    # The service gives requests 5 seconds, and the handing back of steps 3.
    assert spec["terminationGracePeriodSeconds"] > container["lifecycle"]["preStop"]["sleep"]["seconds"] + 5 + 3

    (budget,), (service,) = release.items("poddisruptionbudgets"), release.items("services")
    assert budget["spec"]["maxUnavailable"] == 1
    spread = {it["topologyKey"]: it["labelSelector"]["matchLabels"] for it in spec["topologySpreadConstraints"]}
    for selector in (
        budget["spec"]["selector"]["matchLabels"],
        service["spec"]["selector"],
        spread["kubernetes.io/hostname"],
    ):
        assert selector
        assert all(selector.items() <= pod["metadata"]["labels"].items() for pod in pods)

    stored = release.kube.run("helm", "get", "all", "meshwright", f"--namespace={NAMESPACE}") + json.dumps(pods)
    assert [name for name, secret in release.secrets.items() if secret in stored] == []


def test_the_pods_serve_together_before_and_after_an_upgrade(release, binary, tmp_path):
    pace = {"MESHWRIGHT_POLL_INTERVAL": "500ms", "MESHWRIGHT_SETTLE_TIME": "2s"}
    with ExitStack() as running:
        receiver = running.enter_context(Receiver(tmp_path))
        config = receiver.endpoint("chat", secret_file="/etc/webhooks/chat", allow_networks=["127.0.0.0/8"])
        release.store("webhooks", {"chat": (tmp_path / "chat.key").read_text()})
        values = {
            "env": pace,
            "extraVolumes": [{"name": "webhooks", "secret": {"secretName": "webhooks"}}],
            "extraVolumeMounts": [{"name": "webhooks", "mountPath": "/etc/webhooks"}],
        }
        old_pods = release.deploy(config={"text": config}, **values)
        old, (first, second) = release.run(old_pods, binary, running)
        assert (first.base_url.scheme, second.base_url.scheme) == ("https", "https")
        second.wait(first.submit(specs.small_gke_cluster()))
        receiver.wait_for("chat", "job.succeeded")

        # The file alone changes, which must be enough to replace the pods.
        config += section("accounts.default", teams=["default", "shop"])
        pods = release.deploy(config={"text": config}, **values)
        assert {pod["metadata"]["uid"] for pod in pods}.isdisjoint(pod["metadata"]["uid"] for pod in old_pods)
        _, (upgraded,) = release.run(pods[:1], binary, running)
        job = first.start_deleting(specs.small_gke_cluster())
        for container in old:
            container.daemon.send(signal.SIGTERM)
            assert container.daemon.wait(timeout=120) == 0
            assert all(json.loads(line)["level"] != "ERROR" for line in container.daemon.log.read_text().splitlines())
        upgraded.wait(job)
        assert release.stack.cloud.inventory() == []


def test_one_replica_runs_without_tls_and_with_its_file_in_a_secret(release, binary):
    release.store("settings", {"config.toml": section("accounts.lab", teams=["*"], **{"aws.role_arn": ROLE})})
    pods = release.deploy(replicas=1, tls={"enabled": False}, config={"secretName": "settings"})
    with ExitStack() as running:
        _, (api,) = release.run(pods, binary, running)
        assert api.base_url.scheme == "http"
        assert "lab" in [account["name"] for account in api.items("/v1/accounts")]


def render(values):
    command = ["helm", "template", "prod", CHART, f"--namespace={NAMESPACE}", "--kube-version=1.34.0", "--values=-"]
    return subprocess.run(command, input=json.dumps(specs.merged(IMAGE, values)), capture_output=True, text=True)


def test_the_optional_values_reach_their_objects():
    placement = {
        "nodeSelector": {"pool": "tools"},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "high",
    }
    exposure = {"type": "LoadBalancer", "loadBalancerSourceRanges": ["203.0.113.0/24"]}
    done = render(
        {
            **placement,
            "image": {"tag": "1.2", "pullSecrets": ["registry"]},
            "service": exposure,
            "podLabels": {"team": "platform"},
            "metrics": {"annotations": False, "serviceMonitor": {"enabled": True, "labels": {"release": "metrics"}}},
        }
    )
    assert done.returncode == 0, done.stderr
    made = {it["kind"]: it for it in yaml.safe_load_all(done.stdout) if it}
    pod, service, monitor = made["Deployment"]["spec"]["template"], made["Service"], made["ServiceMonitor"]
    assert (placement | {"imagePullSecrets": [{"name": "registry"}]}).items() <= pod["spec"].items()
    assert pod["spec"]["containers"][0]["image"] == "registry.example.com:5000/meshwright:1.2"
    assert pod["metadata"]["labels"]["team"] == "platform"
    assert "prometheus.io/scrape" not in pod["metadata"]["annotations"]
    assert exposure.items() <= service["spec"].items()

    (endpoint,) = monitor["spec"]["endpoints"]
    assert monitor["metadata"]["labels"]["release"] == "metrics"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint["port"] == endpoint["scheme"] == service["spec"]["ports"][0]["name"] == "https"
    assert endpoint["tlsConfig"]["serverName"] == "prod-meshwright.platform.svc"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": None}, "/image/repository"),
        ({"image": {"repository": "example.com/meshwright:1.2"}}, "/image/repository"),
        ({"image": {"tag": 1.2}}, "/image/tag"),
        ({"replicaCount": 3}, "replicaCount"),
        ({"secrets": {"adminToken": {"value": "0123456789abcdef"}}}, "/secrets/adminToken"),
        ({"identity": {"awsRoleArn": "meshwright"}}, "/identity/awsRoleArn"),
        ({"identity": {"googleServiceAccount": "someone@example.com"}}, "/identity/googleServiceAccount"),
        ({"tls": {"enabled": "false"}}, "/tls/enabled"),
        ({"env": {"MESHWRIGHT_WORKERS": 8}}, "/env/MESHWRIGHT_WORKERS"),
        ({"env": {"DATABASE_URL": "postgres://db/meshwright"}}, "under `secrets`"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": "secret"}}, "in `envFromSecrets`"),
        ({"env": {"MESHWRIGHT_LISTEN": "0.0.0.0:80"}}, "the chart sets it"),
        ({"config": {"text": "[accounts]", "secretName": "settings"}}, "not both"),
    ],
)
def test_a_mistake_in_the_values_is_refused_by_name(values, named):
    done = render(values)
    assert done.returncode != 0
    assert named in done.stderr
