"""Holds the service's cloud calls against the permissions that the docs ask for."""

import json
import re
from fnmatch import fnmatchcase

import yaml

from devtools.paths import ROOT

_DOCS = ROOT / "docs" / "permissions"
_AWS = [action for it in json.loads((_DOCS / "aws-policy.json").read_text())["Statement"] for action in it["Action"]]
_GOOGLE = yaml.safe_load((_DOCS / "google-role.yaml").read_text())["includedPermissions"]
# AWS lets everyone ask who they are, and roles/container.admin covers all of GKE.
_ALLOWED = [*_AWS, *_GOOGLE, "sts:GetCallerIdentity", "container.*"]
# Granted on each named account's role or service account alone, as docs/accounts.md shows.
_ALLOWED += ["sts:AssumeRole", "iam.serviceAccounts.getAccessToken"]
_TESTS_OWN_CLIENTS = re.compile("Boto3|aws-cli|python-|Terraform|OpenTofu")


def not_allowed(calls):
    """The permissions that the service used in `calls` of the sandbox's log, and that the docs do not list."""
    by_service = (it for it in calls if it["cloud"] in ("aws", "gcp") and not _TESTS_OWN_CLIENTS.search(it["client"]))
    used = {call["permission"] or call["operation"] for call in by_service}
    return sorted(it for it in used if not any(fnmatchcase(it, pattern) for pattern in _ALLOWED))
