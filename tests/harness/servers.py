"""Servers on loopback for the service to call, and the configuration that names them."""

import base64
import json
import secrets
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from harness.api import Api
from harness.waiting import eventually


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict
    body: bytes


class _Counting(ThreadingHTTPServer):
    connections = 0

    def get_request(self):
        self.connections += 1
        return super().get_request()


class Server:
    """Records each request, and answers with the status, headers and body that `answer` gives for it."""

    def __init__(self, answer=lambda _: (204, {}, b""), host="127.0.0.1", tls=None):
        self.answer, self.requests = answer, []
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                sent = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.command, self.path, sent, body)
                server.requests.append(request)
                status, headers, content = server.answer(request)
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(content)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_POST = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self._http = _Counting((host, 0), Handler)
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.port = self._http.server_port
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        threading.Thread(target=self._http.serve_forever, args=[0.1], daemon=True).start()

    @property
    def connections(self):
        return self._http.connections

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._http.shutdown()
        self._http.server_close()


class ChartMirror(Server):
    """A second repository with the sandbox's charts."""

    def __init__(self, cloud):
        origin = Api(cloud.env["MESHWRIGHT_CHART_MIRROR"])
        super().__init__(lambda request: (200, {}, origin.get(request.path).raise_for_status().content))

    def take_downloads(self):
        """The charts that were fetched since the last call, as NAME-VERSION."""
        paths, self.requests = [request.path for request in self.requests], []
        return {path[1:].removesuffix(".tgz") for path in paths if path.endswith(".tgz")}


class Receiver(Server):
    """Webhook endpoints, each under the path of its name and with keys of its own."""

    def __init__(self, directory):
        super().__init__()
        self._directory, self.keys = directory, {}

    def endpoint(self, name, team="*", keys=1, **settings):
        """Its section of the configuration file."""
        self.keys[name] = [f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}" for _ in range(keys)]
        file = self._directory / f"{name}.key"
        file.write_text("\n".join(self.keys[name]) + "\n")
        return section(
            f"webhooks.{name}", **{"url": f"{self.url}/{name}", "secret_file": str(file), "team": team, **settings}
        )

    def sent_to(self, endpoint):
        return [request for request in self.requests if request.path == f"/{endpoint}"]

    def events(self, endpoint, kind=None, /, **data):
        """The payloads that fit. Every request must pass Standard Webhooks' own library, under each key."""
        found = []
        for request in self.sent_to(endpoint):
            payload, *_ = [Webhook(key).verify(request.body, request.headers) for key in self.keys[endpoint]]
            if kind in (None, payload["type"]) and data.items() <= payload["data"].items():
                found.append(payload)
        return found

    def wait_for(self, endpoint, kind, /, **data):
        return eventually(lambda: self.events(endpoint, kind, **data), f"{kind} with {data}")[-1]["data"]


def section(name, **settings):
    """TOML, of which JSON's strings and lists are a part."""
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def config_file(stack, *sections):
    file = stack.directory / f"config-{secrets.token_hex(4)}.toml"
    file.write_text("\n".join(sections))
    return file
