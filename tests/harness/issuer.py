"""An OpenID Connect issuer on loopback. Its tokens are signed by another library than the one that verifies them."""

import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from joserfc import jwt
from joserfc.jwk import ECKey, RSAKey

AUDIENCE = "https://meshwright.example.com"


def new_key(kind="EC"):
    named = {"kid": uuid.uuid4().hex, "use": "sig"}
    return RSAKey.generate_key(2048, named) if kind == "RSA" else ECKey.generate_key("P-256", named)


class Issuer:
    def __init__(self, kind="EC"):
        self.keys = [new_key(kind)]
        self.is_down = False
        self.requests = []
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.requests.append(self.path)
                document = None if issuer.is_down else issuer._document(self.path)
                self.send_response(503 if document is None else 200)
                self.end_headers()
                self.wfile.write(json.dumps(document).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.discovery = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def _document(self, path):
        keys = [{"kty": "AKP", "kid": "of-a-later-age"}, *(key.as_dict(private=False) for key in self.keys)]
        return {"/.well-known/openid-configuration": self.discovery, "/keys": {"keys": keys}}.get(path)

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def claims(self, **claims):
        """None leaves a claim out."""
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "someone", "exp": int(time.time()) + 3600}
        return {name: value for name, value in {**usual, **claims}.items() if value is not None}

    def token(self, key=None, kid=None, **claims):
        key = key or self.keys[-1]
        header = {"alg": "RS256" if key.key_type == "RSA" else "ES256", "kid": kid or key.kid}
        return jwt.encode(header, self.claims(**claims), key)
