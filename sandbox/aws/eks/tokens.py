"""Bearer tokens: a presigned STS call, which we verify ourselves and never send."""

import base64
import re
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

from sandbox.aws.account import Identity, World
from sandbox.aws.sigv4 import Signature
from sandbox.clock import now

_TOKEN = re.compile(r"k8s-aws-v1\.([\w-]+)", re.ASCII)
_STS_ORIGIN = re.compile(r"https://sts(-fips)?(\.[a-z0-9-]+)?\.(amazonaws\.com|api\.aws)")
_LIFETIME = timedelta(minutes=15)
_CLOCK_SKEW = timedelta(minutes=5)
_SIGNING_PARAMETERS = ("Algorithm", "Credential", "Date", "Expires", "Security-Token", "Signature", "SignedHeaders")
_PARAMETERS = {"Action", "Version", *(f"X-Amz-{name}" for name in _SIGNING_PARAMETERS)}


def identity_of(world: World, token: str, cluster_name: str) -> Identity | None:
    if len(token) > 4096 or not (match := _TOKEN.fullmatch(token)):
        return None
    try:
        url = urlsplit(base64.urlsafe_b64decode(match[1] + "=" * (-len(match[1]) % 4)).decode())
    except ValueError:
        return None
    origin = f"{url.scheme}://{url.netloc}"
    pairs = parse_qsl(url.query, keep_blank_values=True)
    query = dict(pairs)
    signature = Signature.from_query(query)
    if signature is None or (credential := world.credential(signature)) is None:
        return None
    expires = query.get("X-Amz-Expires", "")
    headers = {"host": url.netloc, "x-k8s-aws-id": cluster_name}
    valid = (
        (origin == world.url or _STS_ORIGIN.fullmatch(origin))
        and url.path == "/"
        and query.keys() <= _PARAMETERS
        and len(query) == len(pairs)
        and (query.get("Action"), query.get("Version")) == ("GetCallerIdentity", "2011-06-15")
        and expires.isdecimal()
        and int(expires) <= 900
        and signature.service == "sts"
        and "x-k8s-aws-id" in signature.signed_headers
        and -_CLOCK_SKEW <= now() - signature.signed_at <= _LIFETIME
        and signature.is_valid(credential.secret, "GET", url.path, pairs, headers, b"")
    )
    return credential.identity if valid else None
