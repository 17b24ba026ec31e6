"""An OpenID Connect issuer on loopback. Its tokens are signed by another library than the one that verifies them."""

import json
import time
import uuid

from joserfc import jwt
from joserfc.jwk import ECKey, RSAKey

from harness.servers import Server

AUDIENCE = "https://meshwright.example.com"


def new_key(kind="EC"):
    named = {"kid": uuid.uuid4().hex, "use": "sig"}
    return RSAKey.generate_key(2048, named) if kind == "RSA" else ECKey.generate_key("P-256", named)


class Issuer:
    def __init__(self, kind="EC"):
        self.keys = [new_key(kind)]
        self.is_down = False
        self.requests = []
        self._server = Server(self._answer)
        self.url = self._server.url
        self.discovery = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}

    def _answer(self, request):
        self.requests.append(request.path)
        keys = [{"kty": "AKP", "kid": "of-a-later-age"}, *(key.as_dict(private=False) for key in self.keys)]
        documents = {"/.well-known/openid-configuration": self.discovery, "/keys": {"keys": keys}}
        document = None if self.is_down else documents.get(request.path)
        return 503 if document is None else 200, {}, json.dumps(document).encode()

    def close(self):
        self._server.close()

    def claims(self, **claims):
        """None leaves a claim out."""
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "someone", "exp": int(time.time()) + 3600}
        return {name: value for name, value in {**usual, **claims}.items() if value is not None}

    def token(self, key=None, kid=None, **claims):
        key = key or self.keys[-1]
        header = {"alg": "RS256" if key.key_type == "RSA" else "ES256", "kid": kid or key.kid}
        return jwt.encode(header, self.claims(**claims), key)
