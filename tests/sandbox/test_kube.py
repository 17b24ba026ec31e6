"""The sandbox's clusters refuse what real ones refuse. SANDBOX_CHARTS runs the same tests on upstream charts.

The clusters run in this process, under a cloud that the tests steer, and are driven through their endpoints.
"""

import asyncio
import json
import os
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from dataclasses import replace
from itertools import count

import pytest
from aiohttp import web

from sandbox import charts, kube
from sandbox.kube import pki
from sandbox.kube.interface import Address, ClusterConfig, LoadBalancerError, Node, Taint, User
from sandbox.kube.objects import decode, encode, is_ready

ISTIO = "1.31.4"
CONTROLLER = "aws-load-balancer-controller"
SYSTEM = "/api/v1/namespaces/istio-system"
INJECTOR = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/istio-sidecar-injector"
VALIDATOR = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/istiod-default-validator"
ROOT = pki.new_authority("root")
NODE = Node("main", "v1.35.0", "test://main")
SERVICE = {"metadata": {"name": "web"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}
_addresses = count(1)


def eventually(check):
    deadline = time.monotonic() + 90
    while not (result := check()):
        assert time.monotonic() < deadline, f"line {check.__code__.co_firstlineno} never came true"
        time.sleep(0.1)
    return result


def call(method, url, body=None, headers=None, tls=None):
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json", **(headers or {})}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    try:
        with opener.open(urllib.request.Request(url, data, headers, method=method)) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


class Cloud:
    def __init__(self, name, flavor):
        self.users = {f"{name}-admin": User("admin", ["system:masters"]), f"{name}-guest": User("guest")}
        self.flavor = flavor
        self.balancers = {}
        self.refusal = None
        self.firewall_open = True
        self.admits_peers = True

    async def authenticate(self, token):
        return self.users.get(token)

    async def ensure_load_balancer(self, request):
        if self.refusal:
            raise LoadBalancerError(self.refusal)
        new = Address(hostname="nlb.example") if self.flavor == "eks" else Address(ip=f"192.0.2.{next(_addresses)}")
        return self.balancers.setdefault(request.name, (request, new))[1]

    async def delete_load_balancer(self, request):
        self.balancers.pop(request.name, None)

    async def control_plane_reaches(self, node, port):
        return self.firewall_open

    async def admits(self, peer):
        return self.admits_peers


class Host:
    """The sandbox's server with only its Kubernetes and chart parts, on a thread of its own."""

    def __init__(self, directory):
        self.directory = directory
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        app = web.Application()
        self.kubernetes = kube.mount(app, directory)
        charts.mount(app)
        self.runner = web.AppRunner(app)
        self.run(self.runner.setup())
        self.run(web.TCPSite(self.runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}"

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()


class Cluster:
    def __init__(self, host, name, flavor):
        self.host, self.name, self.cloud = host, name, Cloud(name, flavor)
        self.handle = host.run(host.kubernetes.create_cluster(ClusterConfig(name, flavor, "v1.35.2", self.cloud)))
        host.run(self.handle.start())
        host.run(self.handle.put_node(NODE))
        self.tls = ssl.create_default_context(cadata=self.handle.ca_pem)
        self.control_url = f"{host.url}/sandbox/kube/clusters/{self.handle.endpoint.rpartition(':')[2]}"
        self.kubeconfig = host.directory / f"{name}.json"
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(self.control("GET", "kubeconfig")))

    def control(self, method, route, body=None):
        status, answer = call(method, f"{self.control_url}/{route}", body)
        assert status == 200, answer
        return answer

    def call(self, method, path, body=None, token=None):
        headers = {"Authorization": f"Bearer {token or self.name + '-admin'}"}
        return call(method, self.handle.endpoint + path, body, headers, self.tls)

    def get(self, path):
        status, answer = self.call("GET", path)
        assert status in (200, 404), answer
        return answer if status == 200 else None

    def apply(self, kind, name, namespace="default", version="v1", metadata=None, **fields):
        metadata = {"name": name, **({} if kind == "Namespace" else {"namespace": namespace}), **(metadata or {})}
        return self.host.run(self.handle.apply({"apiVersion": version, "kind": kind, "metadata": metadata, **fields}))

    def helm_command(self, *arguments):
        cache = f"--repository-cache={self.host.directory / 'helm'}"
        return ["helm", f"--kubeconfig={self.kubeconfig}", cache, *arguments]

    def install_command(self, release, chart, namespace, *settings):
        version = "3.5.0" if chart == CONTROLLER else ISTIO
        source = [chart, f"--repo={self.host.url}/charts", f"--version={version}"]
        values = [f"--set={each}" for each in settings]
        return self.helm_command("upgrade", "--install", release, *source, f"--namespace={namespace}", *values)

    def install(self, *arguments):
        done = subprocess.run(self.install_command(*arguments), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def pods(self, namespace, selector=""):
        return self.get(f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")["items"]

    def ready_pods(self, namespace, selector=""):
        return [pod for pod in self.pods(namespace, selector) if is_ready(pod)]

    def waiting(self, namespace, selector=""):
        statuses = [
            each for pod in self.pods(namespace, selector) for each in pod["status"].get("containerStatuses", [])
        ]
        return " ".join(str(each["state"].get("waiting", "")) for each in statuses).strip()

    def address(self, namespace, name):
        path = f"/api/v1/namespaces/{namespace}/services/{name}"
        return eventually(lambda: self.get(path)["status"]["loadBalancer"].get("ingress"))[0]

    def try_injection(self):
        """The pod that would be made, or the text of the refusal."""
        pod = {"metadata": {"name": "probe", "labels": {"sidecar.istio.io/inject": "true"}}, "spec": pod_spec()}
        return self.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod)[1]

    def injects(self):
        pod = self.try_injection()
        return isinstance(pod, dict) and "initContainers" in pod["spec"]

    def istiod(self):
        return eventually(lambda: self.control("GET", "istiod")["items"])[-1]

    def published_roots(self):
        found = self.get("/api/v1/namespaces/default/configmaps/istio-ca-root-cert")
        return found and found["data"]["root-cert.pem"]

    def put_cacerts(self, signer, roots, key=None):
        files = {
            "ca-cert.pem": signer.certificate_pem,
            "ca-key.pem": (key or signer).key_pem,
            "cert-chain.pem": signer.certificate_pem,
            "root-cert.pem": "".join(root.certificate_pem for root in roots),
        }
        self.apply("Secret", "cacerts", "istio-system", data={name: encode(text) for name, text in files.items()})

    def restart_istiod(self):
        self.call("DELETE", f"{SYSTEM}/pods?labelSelector=app=istiod")


def pod_spec(image="app", **fields):
    return {"containers": [{"name": "app", "image": image}], **fields}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("kube"))
    yield host
    host.run(host.runner.cleanup())
    host.loop.call_soon_threadsafe(host.loop.stop)


@pytest.fixture(scope="module")
def eks(host):
    cluster = Cluster(host, "edge", "eks")
    role = r"serviceAccount.annotations.eks\.amazonaws\.com/role-arn=the-role"
    cluster.install(CONTROLLER, CONTROLLER, "kube-system", "clusterName=edge", "vpcId=vpc-1", role)
    dry_run = "/api/v1/namespaces/default/services?dryRun=All"
    eventually(lambda: "service.k8s.aws/nlb" in str(cluster.call("POST", dry_run, SERVICE)))
    return cluster


def install_istio(cluster, *settings):
    cluster.install("istio-base", "base", "istio-system")
    cluster.install("istiod", "istiod", "istio-system", *settings)
    eventually(cluster.injects)


@pytest.fixture(scope="module")
def primary(host):
    cluster = Cluster(host, "hub", "gke")
    cluster.apply("Namespace", "istio-system")
    cluster.put_cacerts(pki.new_authority("hub", ROOT), [ROOT])
    identity = ["global.multiCluster.clusterName=hub", "global.network=one", "global.externalIstiod=true"]
    install_istio(cluster, *identity, "env.ISTIO_MULTIROOT_MESH=true", "global.hub=mirror.example/istio")
    return cluster


def test_a_cluster_takes_only_its_own_tokens(eks, primary):
    tokens = "/api/v1/namespaces/default/serviceaccounts/default/token"
    account_token = eks.call("POST", tokens, {"spec": {}})[1]["status"]["token"]
    for token in ("edge-guest", account_token):
        assert eks.call("GET", "/api", token=token)[0] == 200
        assert eks.call("GET", "/api/v1/secrets", token=token)[0] == 403
        assert primary.call("GET", "/api", token=token)[0] == 401
        assert primary.call("GET", "/version", token=token)[0] == 401


def test_the_version_and_the_api_follow_their_switches(eks):
    eks.handle.set_version("v1.36.1-eks-1")
    assert (eks.get("/version")["gitVersion"], eks.get("/version")["minor"]) == ("v1.36.1-eks-1", "36")
    eks.control("PUT", "faults", {"down": True})
    with pytest.raises(OSError):  # noqa: PT011 (a reset or an early end, as it happens)
        eks.get("/api")
    eks.control("PUT", "faults", {})
    assert eks.get("/api")
    assert call("PUT", f"{eks.control_url}/faults", {"dwon": True})[0] == 400


def test_pods_need_a_node_that_fits_and_drains_honour_budgets(host, eks):
    eks.apply("Namespace", "work")
    labels = {"app": "work"}
    spec = pod_spec(nodeSelector={"pool": "work"}, tolerations=[{"key": "work", "operator": "Exists"}])
    template = {"metadata": {"labels": labels}, "spec": spec}
    selector = {"matchLabels": labels}
    eks.apply("Deployment", "work", "work", "apps/v1", spec={"selector": selector, "template": template})
    eks.apply("PodDisruptionBudget", "keep", "work", "policy/v1", spec={"selector": selector, "minAvailable": 1})
    node = Node("work", "v1.35.0", "test://work", {"pool": "work"}, [Taint("work"), Taint("other")])
    host.run(eks.handle.put_node(node))
    eventually(lambda: "untolerated taint {other: }" in str(eks.pods("work")))
    assert not eks.ready_pods("work")

    host.run(eks.handle.put_node(replace(node, taints=[Taint("work")])))
    (pod,) = eventually(lambda: eks.ready_pods("work"))
    (blocked,) = host.run(eks.handle.drain_node("work"))
    assert blocked.name == pod["metadata"]["name"]
    assert "budget keep" in blocked.reason

    host.run(eks.handle.remove_node("work"))
    eventually(lambda: [each["status"]["phase"] for each in eks.pods("work")] == ["Pending"])
    eks.call("DELETE", "/api/v1/namespaces/work")
    eventually(lambda: eks.get("/api/v1/namespaces/work") is None)


def test_a_pod_that_was_never_injected_cannot_pull_its_image(eks):
    eks.apply("Pod", "early", spec=pod_spec("auto"))
    eventually(lambda: "ImagePullBackOff" in eks.waiting("default"))
    eks.call("DELETE", "/api/v1/namespaces/default/pods/early")
    eventually(lambda: not eks.pods("default"))


def test_eks_load_balancers_need_the_controller(eks):
    services = "/api/v1/namespaces/default/services"
    eks.cloud.firewall_open = False
    assert "firewall" in eks.call("POST", services, SERVICE)[1]
    eks.cloud.firewall_open = True

    eks.cloud.refusal = "no tagged subnet"
    assert eks.call("POST", services, SERVICE)[0] == 201
    eventually(lambda: "no tagged subnet" in str(eks.get("/api/v1/namespaces/default/events")))
    eks.cloud.refusal = None
    assert eks.address("default", "web") == {"hostname": "nlb.example"}
    controller = eks.cloud.balancers["web"][0].controller
    assert controller.arguments["aws-vpc-id"] == "vpc-1"
    assert controller.service_account_annotations["eks.amazonaws.com/role-arn"] == "the-role"

    eks.control("PUT", "faults", {"failImages": [f"*/{CONTROLLER}:*"]})
    eventually(lambda: not eks.ready_pods("kube-system"))
    assert "mservice.elbv2.k8s.aws" in eks.call("POST", f"{services}?dryRun=All", SERVICE)[1]
    eks.call("DELETE", f"{services}/web")
    # By the time that a later change is seen, the deletion has been too.
    eks.apply("Pod", "later", spec=pod_spec())
    eventually(lambda: eks.ready_pods("default"))
    assert eks.get(f"{services}/web")["metadata"]["finalizers"] == ["service.k8s.aws/resources"]
    assert "web" in eks.cloud.balancers

    eks.control("PUT", "faults", {})
    eventually(lambda: eks.get(f"{services}/web") is None)
    assert "web" not in eks.cloud.balancers
    eventually(lambda: eks.call("POST", f"{services}?dryRun=All", SERVICE)[0] == 201)


def test_a_gke_ingress_has_an_address_until_it_is_deleted(primary):
    path = "/apis/networking.k8s.io/v1/namespaces/default/ingresses/site"
    backend = {"service": {"name": "site", "port": {"number": 80}}}
    primary.apply("Ingress", "site", version="networking.k8s.io/v1", spec={"defaultBackend": backend})
    (address,) = eventually(lambda: primary.get(path)["status"]["loadBalancer"].get("ingress"))
    assert address["ip"] == primary.cloud.balancers["site"][1].ip
    primary.call("DELETE", path)
    eventually(lambda: primary.get(path) is None)
    assert "site" not in primary.cloud.balancers


def test_helm_can_be_killed_in_mid_install(eks):
    eks.control("PUT", "faults", {"hold": {"path": "*/deployments/killed"}})
    command = eks.install_command("killed", "gateway", "default", "service.type=None")
    with subprocess.Popen(command) as helm:
        held = eks.control("GET", "held?wait=90")["items"]
        helm.kill()
    assert held
    eventually(lambda: not eks.control("GET", "held")["items"])
    eks.control("PUT", "faults", {})
    assert eks.get("/apis/apps/v1/namespaces/default/deployments/killed") is None
    assert "another operation" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_gateway_chart_refuses_unknown_values(eks):
    with pytest.raises(AssertionError, match="servise"):
        eks.install("typo", "gateway", "default", "servise.type=None")


def test_istiod_injects_and_validates_only_while_it_is_ready(primary):
    proxy = primary.try_injection()["spec"]["initContainers"][-1]
    assert (proxy["image"], proxy["restartPolicy"]) == (f"mirror.example/istio/proxyv2:{ISTIO}", "Always")
    eventually(lambda: primary.get(VALIDATOR)["webhooks"][0]["failurePolicy"] == "Fail")
    assert "pilot-discovery" in [each["manager"] for each in primary.get(VALIDATOR)["metadata"]["managedFields"]]
    empty = {"apiVersion": "networking.istio.io/v1", "kind": "Gateway", "metadata": {"name": "empty"}, "spec": {}}
    gateways = "/apis/networking.istio.io/v1/namespaces/default/gateways?dryRun=All"
    eventually(lambda: "at least one server" in str(primary.call("POST", gateways, empty)))

    primary.control("PUT", "faults", {"failImages": ["*/pilot:*"]})
    eventually(lambda: "failed calling webhook" in primary.try_injection())
    primary.control("PUT", "faults", {})
    eventually(primary.injects)


def test_istiod_checks_its_ca_and_rotates_roots_only_with_overlap(primary):
    other = pki.new_authority("other")
    signer = pki.new_authority("second", ROOT)
    unusable = {
        "does not match the key": (signer, [ROOT], other),
        "not authorized to sign": (pki.new_server(ROOT, ["leaf"]), [ROOT]),
        "cannot verify": (signer, [other]),
    }
    for message, files in unusable.items():
        primary.put_cacerts(*files)
        primary.restart_istiod()
        eventually(lambda message=message: message in primary.waiting("istio-system", "app=istiod"))
    primary.put_cacerts(signer, [ROOT])
    assert primary.istiod()["signingCertificate"] == signer.certificate_pem

    primary.put_cacerts(pki.new_authority("third", other), [other])
    eventually(lambda: primary.istiod()["warning"] == "Updating new ROOT-CA not supported")
    assert primary.published_roots() == ROOT.certificate_pem
    primary.put_cacerts(signer, [ROOT, other])
    eventually(lambda: primary.published_roots() == ROOT.certificate_pem + other.certificate_pem)
    primary.put_cacerts(signer, [ROOT])
    eventually(lambda: decode(primary.get(INJECTOR)["webhooks"][0]["clientConfig"]["caBundle"]) == ROOT.certificate_pem)


def test_istiod_self_signs_without_cacerts_and_a_gateway_gets_its_address(eks):
    eks.apply("Namespace", "istio-system")
    install_istio(eks)
    eks.put_cacerts(pki.new_authority("late", ROOT), [ROOT])
    eks.apply("Namespace", "istio-ingress")
    eks.install("istio-ingress", "gateway", "istio-ingress")
    (pod,) = eventually(lambda: eks.ready_pods("istio-ingress"))
    assert pod["spec"]["containers"][0]["image"] == f"docker.io/istio/proxyv2:{ISTIO}"
    assert eks.address("istio-ingress", "istio-ingress") == {"hostname": "nlb.example"}
    assert eks.istiod()["selfSigned"]
    assert eks.published_roots() not in (None, ROOT.certificate_pem)


def test_a_remote_works_only_once_every_link_is_there(host, primary):
    primary.install("east-west", "gateway", "istio-system", "name=istio-eastwestgateway", "networkGateway=one")
    address = primary.address("istio-system", "istio-eastwestgateway")["ip"]
    remote = Cluster(host, "far", "gke")
    remote.apply("Namespace", "istio-system")
    remote.install("istio-base", "base", "istio-system", "profile=remote")
    settings = ["profile=remote", "istiodRemote.injectionPath=/inject/cluster/far/net/two"]
    remote.install("istiod", "istiod", "istio-system", *settings, "global.remotePilotAddress=nlb.example")
    eventually(lambda: r"unsupported service type \"ExternalName\"" in remote.try_injection())
    remote.call("DELETE", f"{SYSTEM}/services/istiod")
    remote.install("istiod", "istiod", "istio-system", *settings, f"global.remotePilotAddress={address}")
    eventually(lambda: "no Gateway passes TLS" in remote.try_injection())

    ports = {15012: 15012, 15017: 443}
    servers = [
        {"port": {"number": port, "name": f"tls-{port}", "protocol": "TLS"}, "tls": {"mode": "PASSTHROUGH"}}
        | {"hosts": ["*"]}
        for port in ports
    ]
    exposure = ("istiod", "istio-system", "networking.istio.io/v1")
    primary.apply("Gateway", *exposure, spec={"selector": {"istio": "eastwestgateway"}, "servers": servers})
    assert "no VirtualService routes" in remote.try_injection()
    routes = [
        {
            "match": [{"port": port, "sniHosts": ["*"]}],
            "route": [{"destination": {"host": "istiod.istio-system.svc.cluster.local", "port": {"number": target}}}],
        }
        for port, target in ports.items()
    ]
    primary.apply("VirtualService", *exposure, spec={"hosts": ["*"], "gateways": ["istiod"], "tls": routes})
    assert "unknown authority" in remote.try_injection()

    reader = {"annotations": {"kubernetes.io/service-account.name": "istio-reader-service-account"}}
    remote.apply("Secret", "reader", "istio-system", metadata=reader, type="kubernetes.io/service-account-token")
    login = eventually(lambda: remote.get(f"{SYSTEM}/secrets/reader").get("data"))

    def link(user):
        server = {"server": remote.handle.endpoint, "certificate-authority-data": login["ca.crt"]}
        kubeconfig = {
            "clusters": [{"name": "far", "cluster": server}],
            "users": [{"name": "far", "user": user}],
            "contexts": [{"name": "far", "context": {"cluster": "far", "user": "far"}}],
            "current-context": "far",
        }
        metadata = {"labels": {"istio/multiCluster": "true"}}
        data = {"far": encode(json.dumps(kubeconfig))}
        primary.apply("Secret", "istio-remote-secret-far", "istio-system", metadata=metadata, data=data)

    def link_state():
        return str(primary.istiod()["remotes"].get("far"))

    link({"exec": {"command": "aws"}})
    eventually(lambda: "exec is not allowed" in link_state())
    link({"token": "hub-admin"})
    eventually(lambda: "401" in link_state())
    remote.cloud.admits_peers = False
    link({"token": decode(login["token"])})
    eventually(lambda: "does not admit" in link_state())
    remote.cloud.admits_peers = True
    eventually(lambda: "'leads': False" in link_state())
    assert "unknown authority" in remote.try_injection()

    chosen = {"annotations": {"topology.istio.io/controlPlaneClusters": "hub"}}
    remote.apply("Namespace", "istio-system", metadata=chosen)
    primary.restart_istiod()
    eventually(remote.injects)
    assert remote.published_roots() == ROOT.certificate_pem
    remote.install("east-west", "gateway", "istio-system", "networkGateway=two")
    (pod,) = eventually(lambda: remote.ready_pods("istio-system"))
    assert {"name": "ISTIO_META_CLUSTER_ID", "value": "far"} in pod["spec"]["containers"][0]["env"]

    host.run(remote.handle.stop())
    eventually(lambda: "'synced': False" in link_state())


def test_a_cluster_outside_any_cloud_comes_and_goes_by_its_routes(host, tmp_path):
    clusters = f"{host.url}/sandbox/kube/clusters"
    assert call("POST", clusters, {"version": "new"})[0] == 400
    status, made = call("POST", clusters, {"name": "lab", "version": "1.33", "nodes": 2})
    assert status == 201
    (tmp_path / "config").write_text(made["kubeconfig"])
    kubectl = ["kubectl", f"--kubeconfig={tmp_path / 'config'}", f"--cache-dir={tmp_path}", "get", "nodes"]
    assert subprocess.check_output(kubectl, text=True).count("v1.33.0") == 2
    assert call("DELETE", f"{clusters}/{made['id']}")[0] == 200
    assert "lab" not in [each["name"] for each in call("GET", clusters)[1]["items"]]
    assert subprocess.run(kubectl, capture_output=True).returncode != 0


def test_children_die_with_the_sandbox(tmp_path):
    script = (
        "import asyncio, pathlib, sys; from sandbox.kube.etcd import Etcd\n"
        "async def main(): print(await Etcd(pathlib.Path(sys.argv[1])).url(), flush=True); await asyncio.Future()\n"
        "asyncio.run(main())"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script, tmp_path / "etcd"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as parent:
        health = parent.stdout.readline().strip() + "/health"

        def answers():
            try:
                return call("GET", health)[0] == 200
            except OSError:
                return False

        answered = answers()
        parent.kill()
    assert answered
    eventually(lambda: not answers())
