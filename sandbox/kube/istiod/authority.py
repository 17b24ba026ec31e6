"""istiod's CA: the one plugged in as `cacerts`, or its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from .. import pki


class AuthorityError(Exception):
    pass


@dataclass(frozen=True)
class Authority:
    signer: pki.Identity
    chain_pem: str
    roots_pem: str

    @classmethod
    def load(cls, files: Mapping[str, str]) -> "Authority":
        names = ["ca-cert.pem", "ca-key.pem", "cert-chain.pem", "root-cert.pem"]
        if "tls.crt" in files:
            names = ["tls.crt", "tls.key", "tls.crt", "ca.crt"]
        if missing := [name for name in names if name not in files]:
            raise AuthorityError(f"{missing[0]} is missing")
        certificate_pem, key_pem, chain_pem, roots_pem = (files[name] for name in names)
        try:
            certificate = _parse(certificate_pem)[0]
            chain = _parse(chain_pem) if chain_pem.strip() else []
            roots = _parse(roots_pem)
            key = load_pem_private_key(key_pem.encode(), None, unsafe_skip_rsa_key_validation=True)
        except (ValueError, TypeError, UnsupportedAlgorithm) as error:
            raise AuthorityError(f"failed to parse PEM: {error}") from error
        if not isinstance(key, pki.PrivateKey) or key.public_key() != certificate.public_key():
            raise AuthorityError("the cert does not match the key")
        if not _is_authority(certificate):
            raise AuthorityError("certificate is not authorized to sign other certificates")
        if not _leads_to(roots, certificate, chain):
            raise AuthorityError("cannot verify the cert with the provided root chain")
        return cls(pki.Identity(key, certificate), chain_pem, roots_pem)

    def is_under(self, roots_pem: str) -> bool:
        chain = _parse(self.chain_pem) if self.chain_pem.strip() else []
        return _leads_to(_parse(roots_pem), self.signer.certificate, chain)

    def check_successor(self, successor: "Authority", multi_root: bool) -> None:
        """A running istiod takes other roots only in overlapping steps."""
        if successor.roots_pem == self.roots_pem:
            return
        if not multi_root:
            raise AuthorityError("Multi root is disabled, updating new ROOT-CA not supported")
        old, new = set(_parse(self.roots_pem)), set(_parse(successor.roots_pem))
        if not (old <= new or new <= old):
            raise AuthorityError("Updating new ROOT-CA not supported")


def new_self_signed() -> dict[str, str]:
    root = pki.new_authority("cluster.local")
    return {
        "ca-cert.pem": root.certificate_pem,
        "ca-key.pem": root.key_pem,
        "cert-chain.pem": "",
        "root-cert.pem": root.certificate_pem,
    }


def _parse(pem: str) -> list[x509.Certificate]:
    return x509.load_pem_x509_certificates(pem.encode())


def _is_authority(certificate: x509.Certificate) -> bool:
    values = [extension.value for extension in certificate.extensions]
    return any(isinstance(each, x509.BasicConstraints) and each.ca for each in values) and all(
        each.key_cert_sign for each in values if isinstance(each, x509.KeyUsage)
    )


def _leads_to(roots: list[x509.Certificate], certificate: x509.Certificate, chain: list[x509.Certificate]) -> bool:
    if not certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc:
        return False
    if certificate in roots:
        return True
    rest = [each for each in chain if each != certificate]
    return any(_has_issued(issuer, certificate) and _leads_to(roots, issuer, rest) for issuer in [*roots, *rest])


def _has_issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return _is_authority(issuer)
