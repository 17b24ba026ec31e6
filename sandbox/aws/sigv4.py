"""Reads and verifies Signature Version 4, from a header or from a presigned URL."""

import hashlib
import hmac
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote

_CREDENTIAL = re.compile(r"(\w+)/(\d{8})/([\w-]+)/([\w-]+)/aws4_request")
_HEADER = re.compile(r"AWS4-HMAC-SHA256 Credential=(\S+?), ?SignedHeaders=(\S+?), ?Signature=([0-9a-f]{64})")


@dataclass(frozen=True)
class Signature:
    key_id: str
    day: str
    region: str
    service: str
    signed_headers: list[str]
    signed_at: datetime
    digest: str
    session_token: str | None

    @staticmethod
    def from_headers(headers: Mapping[str, str]) -> "Signature | None":
        if not (match := _HEADER.fullmatch(headers.get("Authorization", ""))):
            return None
        return _parse(match[1], match[2], match[3], headers)

    @staticmethod
    def from_query(query: Mapping[str, str]) -> "Signature | None":
        parts = (query.get(f"X-Amz-{name}", "") for name in ("Credential", "SignedHeaders", "Signature"))
        credential, signed_headers, digest = parts
        return _parse(credential, signed_headers, digest, query)

    def is_valid(
        self,
        secret: str,
        method: str,
        raw_path: str,
        query: Iterable[tuple[str, str]],
        headers: Mapping[str, str],
        body: bytes,
    ) -> bool:
        pairs = sorted(
            (quote(name, safe=""), quote(value, safe="")) for name, value in query if name != "X-Amz-Signature"
        )
        canonical = [
            method,
            quote(raw_path or "/"),
            "&".join(f"{name}={value}" for name, value in pairs),
            *(f"{name}:{' '.join(headers.get(name, '').split())}" for name in self.signed_headers),
            "",
            ";".join(self.signed_headers),
            hashlib.sha256(body).hexdigest(),
        ]
        scope = [self.day, self.region, self.service, "aws4_request"]
        to_sign = [
            "AWS4-HMAC-SHA256",
            f"{self.signed_at:%Y%m%dT%H%M%SZ}",
            "/".join(scope),
            hashlib.sha256("\n".join(canonical).encode()).hexdigest(),
        ]
        key = f"AWS4{secret}".encode()
        for part in [*scope, "\n".join(to_sign)]:
            key = hmac.digest(key, part.encode(), "sha256")
        return hmac.compare_digest(key.hex().encode(), self.digest.encode())


def _parse(credential: str, signed_headers: str, digest: str, fields: Mapping[str, str]) -> Signature | None:
    if not (scope := _CREDENTIAL.fullmatch(credential)):
        return None
    try:
        signed_at = datetime.strptime(fields.get("X-Amz-Date", ""), "%Y%m%dT%H%M%SZ")
    except ValueError:
        return None
    return Signature(
        key_id=scope[1],
        day=scope[2],
        region=scope[3],
        service=scope[4],
        signed_headers=signed_headers.split(";"),
        signed_at=signed_at.replace(tzinfo=UTC),
        digest=digest,
        session_token=fields.get("X-Amz-Security-Token"),
    )
