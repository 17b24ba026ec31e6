"""The webhook of the AWS Load Balancer Controller. Its load balancers are in load_balancers.py."""

import asyncio
import ssl
from contextlib import suppress

from . import pki
from .interface import Object
from .objects import namespace_of, secret_data
from .programs import CrashError, Verdict
from .watching import Stores

SERVICE_CLASS = "service.k8s.aws/nlb"


class AwsController:
    def __init__(self, pod: Object, stores: Stores) -> None:
        flags = (each.partition("=") for each in pod["spec"]["containers"][0].get("args", []))
        self.arguments: dict[str, str] = {name.removeprefix("--"): value for name, _, value in flags}
        if not self.arguments.get("cluster-name"):
            raise CrashError("kubernetes cluster name must be specified")
        self.webhook_port = int(self.arguments.get("webhook-bind-port", 9443))
        self.serves_gateways = stores.gateways.is_installed
        """It looks for the Gateway API only when it starts."""
        self._pod = pod
        self._stores = stores
        self._tls = self._mounted_certificate()

    def tls(self) -> ssl.SSLContext:
        with suppress(CrashError):
            self._tls = self._mounted_certificate()
        return self._tls

    def admit(self, path: str, request: Object) -> Verdict:
        if path == "/mutate-v1-service":
            spec = request["object"]["spec"]
            if spec.get("type") == "LoadBalancer" and "loadBalancerClass" not in spec:
                claim = {"op": "add", "path": "/spec/loadBalancerClass", "value": SERVICE_CLASS}
                return Verdict(patch=[claim])
        return Verdict()

    async def run(self) -> None:
        await asyncio.Event().wait()

    def _mounted_certificate(self) -> ssl.SSLContext:
        for volume in self._pod["spec"].get("volumes", []):
            name = volume.get("secret", {}).get("secretName", "")
            files = secret_data(self._stores.secrets.get(name, namespace_of(self._pod)) or {})
            with suppress(KeyError, ssl.SSLError):
                return pki.server_context(files["tls.key"], files["tls.crt"])
        raise CrashError("no mounted Secret holds a usable tls.crt and tls.key")
