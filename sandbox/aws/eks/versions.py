"""The Kubernetes versions on offer in December 2026."""

from datetime import datetime

from sandbox.aws.operations import Request, operation
from sandbox.cloud import Json

# The patch levels are made up.
PATCHES = {"1.36": "1.36.3", "1.35": "1.35.7", "1.34": "1.34.10", "1.33": "1.33.13", "1.32": "1.32.13"}
DEFAULT = "1.36"
IN_STANDARD_SUPPORT = ("1.36", "1.35")

# The ends of standard and of extended support.
_SUPPORT = {
    "1.36": ("2027-08-02", "2028-08-02"),
    "1.35": ("2027-03-27", "2028-03-27"),
    "1.34": ("2026-12-02", "2027-12-02"),
    "1.33": ("2026-07-29", "2027-07-29"),
    "1.32": ("2026-03-23", "2027-03-23"),
    "1.31": ("2025-11-26", "2026-11-26"),
}


def minor(version: str) -> int:
    """Of `1.35`, `1.35.2` or `v1.20.4-eksbuild.1`."""
    return int(version.split(".")[1])


def git_version(version: str) -> str:
    return f"v{PATCHES[version]}-eks-3abbec1"


def _describe(version: str) -> Json:
    status = "standard-support" if version in IN_STANDARD_SUPPORT else "extended-support"
    status = status if version in PATCHES else "unsupported"
    standard, extended = (datetime.fromisoformat(f"{day}T00:00Z") for day in _SUPPORT[version])
    return {
        "clusterVersion": version,
        "clusterType": "eks",
        "defaultPlatformVersion": "eks.1",
        "defaultVersion": version == DEFAULT,
        "endOfStandardSupportDate": standard,
        "endOfExtendedSupportDate": extended,
        "status": status,
        "versionStatus": status.upper().replace("-", "_"),
        "kubernetesPatchVersion": PATCHES.get(version, f"{version}.14"),
    }


@operation("eks:DescribeClusterVersions")
def describe_cluster_versions(request: Request) -> Json:
    statuses = request.pick("status", "versionStatus")
    wanted = request.get("clusterVersions") or (_SUPPORT if request.get("includeAll") or statuses else PATCHES)
    described = (
        entry
        for entry in (_describe(version) for version in _SUPPORT if version in wanted)
        if statuses.items() <= entry.items() and (entry["defaultVersion"] or not request.get("defaultOnly"))
    )
    return request.page("clusterVersions", described)
