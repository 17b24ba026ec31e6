"""The certificates and tokens of the mesh named `global`, as its members and the service show them."""

import base64
import json
from datetime import datetime
from urllib.parse import urlsplit

from cryptography import x509

from harness.metrics import Metrics

MESH = "/v1/meshes/global"
SYSTEM = "istio-system"


def certificates(pem):
    return x509.load_pem_x509_certificates(pem.encode())


class Member:
    def __init__(self, stack, name, kube):
        self.name, self.kube, self._stack = name, kube, stack
        endpoint = kube.config["clusters"][0]["cluster"]["server"]
        self.server = stack.cloud.api_server(endpoint)
        self.path = f"/kube/clusters/{urlsplit(endpoint).port}"

    def secret(self, name, key):
        return base64.b64decode(self.kube.get("secret", name, SYSTEM)["data"][key]).decode()

    def istiod(self):
        (running,) = self._stack.cloud.control("GET", f"{self.path}/istiod")["items"]
        return running

    def intermediate(self):
        return certificates(self.secret("cacerts", "ca-cert.pem"))[0]

    def trusts(self):
        """The roots that istiod gives to workloads."""
        return set(certificates(self.kube.get("configmap", "istio-ca-root-cert")["data"]["root-cert.pem"]))

    def signs_under(self, root):
        signer = certificates(self.istiod()["signingCertificate"])[0]
        signer.verify_directly_issued_by(root)
        return signer == self.intermediate()

    def token_for(self, peer):
        return json.loads(self.secret(f"istio-remote-secret-{peer.name}", peer.name))["users"][0]["user"]["token"]

    def accepts(self, token):
        done = self.kube.attempt("kubectl", f"--token={token}", "get", "--raw=/api/v1/services")
        assert done.returncode == 0 or "Unauthorized" in done.stderr or "logged in" in done.stderr, done.stderr
        return done.returncode == 0


def rotate(api, target, **request):
    return api.post(f"{MESH}/rotate", json={"target": target, **request})


def rotation(api):
    (condition,) = [it for it in api.read(MESH)["status"]["conditions"] if it["type"] == "RotationPending"]
    return condition["reason"]


def assert_expiry_is_told(service, primaries, root, api=None):
    told = (api or service.api).read(MESH)["status"]["outputs"]["certificateExpiry"]
    ends = {member.name: member.intermediate().not_valid_after_utc for member in primaries}
    assert {name: datetime.fromisoformat(end) for name, end in told["intermediates"].items()} == ends
    assert datetime.fromisoformat(told["root"]) == root.not_valid_after_utc
    seen, name = Metrics(service), "certificate_expiry_timestamp_seconds"
    labels = {value for family in seen.families for sample in family.samples for value in sample.labels.values()}
    assert not labels & {"global", "east", "west", "hub"}
    assert seen(name, certificate="root") == root.not_valid_after_utc.timestamp()
    assert seen(name, certificate="intermediate") == min(ends.values()).timestamp()
