"""The machine images that AWS publishes for EKS, and the SSM parameters that name them."""

import hashlib
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

from sandbox.aws.eks.versions import PATCHES
from sandbox.cloud import Json

if TYPE_CHECKING:
    from sandbox.aws.account import Region

# "plain" has no kubelet, so it boots and never joins.
Family = Literal["al2023", "bottlerocket", "plain"]

# Oldest first. The older ones let a test pin a release and then move on.
AL2023_RELEASES = ("20261105", "20261210")
BOTTLEROCKET_RELEASES = ("1.63.0-5d1f7a2c", "1.64.0-9be04c11")
# What an account sees too, once a test has asked for newer releases.
NEWER_AL2023 = "20261222"
NEWER_BOTTLEROCKET = "1.65.0-3c7e81f0"


@dataclass(frozen=True)
class Image:
    id: str
    name: str
    family: Family
    architecture: str
    ami_type: str = ""
    kubernetes: str = ""
    release: str = ""

    def describe(self) -> Json:
        disks = {"/dev/xvda": 2, "/dev/xvdb": 20} if self.family == "bottlerocket" else {"/dev/xvda": 20}
        return {
            "ImageId": self.id,
            "Name": self.name,
            "Architecture": self.architecture,
            "State": "available",
            "Public": True,
            "OwnerId": "602401143452",
            "ImageOwnerAlias": "amazon",
            "ImageType": "machine",
            "CreationDate": "2026-12-10T00:00:00.000Z",
            "PlatformDetails": "Linux/UNIX",
            "VirtualizationType": "hvm",
            "RootDeviceType": "ebs",
            "RootDeviceName": "/dev/xvda",
            "BlockDeviceMappings": [
                {"DeviceName": device, "Ebs": {"VolumeSize": size, "VolumeType": "gp3", "DeleteOnTermination": True}}
                for device, size in disks.items()
            ],
        }


class Catalog:
    """One region's images. As in AWS, an id means nothing in any other region."""

    def __init__(self, region: str, newer: bool) -> None:
        self._region = region
        self._newer = newer
        self.images: dict[str, Image] = {}
        self.parameters: dict[str, str] = {}
        for architecture in ("x86_64", "arm64"):
            name = f"al2023-ami-kernel-default-{architecture}"
            self.parameters[f"/aws/service/ami-amazon-linux-latest/{name}"] = self._add(name, "plain", architecture).id
            for version in PATCHES:
                for variant in ("standard", "nvidia", *(["neuron"] if architecture == "x86_64" else [])):
                    self._add_al2023(version, architecture, variant)
                for variant in ("", "nvidia"):
                    self._add_bottlerocket(version, architecture, variant)

    def for_nodegroup(self, ami_type: str, version: str, release: str | None) -> Image | None:
        offered = [i for i in self.images.values() if (i.ami_type, i.kubernetes) == (ami_type, version)]
        return next((image for image in reversed(offered) if release in (None, image.release)), None)

    def _add(self, name: str, family: Family, architecture: str, *details: str) -> Image:
        image_id = "ami-0" + hashlib.sha256(f"{self._region}/{name}".encode()).hexdigest()[:16]
        self.images[image_id] = Image(image_id, name, family, architecture, *details)
        return self.images[image_id]

    def _add_al2023(self, version: str, architecture: str, variant: str) -> None:
        ami_type = f"AL2023_{_spelled(architecture)}_{variant.upper()}"
        root = f"/aws/service/eks/optimized-ami/{version}/amazon-linux-2023/{architecture}/{variant}"
        for day in (*AL2023_RELEASES, NEWER_AL2023) if self._newer else AL2023_RELEASES:
            name = f"amazon-eks-node-al2023-{architecture}-{variant}-{version}-v{day}"
            image = self._add(name, "al2023", architecture, ami_type, version, f"{PATCHES[version]}-{day}")
            for path in (f"{root}/{name}", f"{root}/recommended"):
                values = {"image_id": image.id, "image_name": name, "release_version": image.release}
                self.parameters |= {f"{path}/{key}": value for key, value in values.items()}

    def _add_bottlerocket(self, version: str, architecture: str, variant: str) -> None:
        ami_type = "_".join(filter(None, ["BOTTLEROCKET", _spelled(architecture), variant.upper()]))
        flavor = "-".join(filter(None, ["aws-k8s", version, variant]))
        root = f"/aws/service/bottlerocket/{flavor}/{architecture}"
        for release in (*BOTTLEROCKET_RELEASES, NEWER_BOTTLEROCKET) if self._newer else BOTTLEROCKET_RELEASES:
            name = f"bottlerocket-{flavor}-{architecture}-v{release}"
            image = self._add(name, "bottlerocket", architecture, ami_type, version, release)
            for alias in (release, release.partition("-")[0], "latest"):
                self.parameters |= {f"{root}/{alias}/image_id": image.id, f"{root}/{alias}/image_version": release}


def _spelled(architecture: str) -> str:
    return "ARM_64" if architecture == "arm64" else architecture


_catalog = cache(Catalog)


def catalog(region: "Region") -> Catalog:
    return _catalog(region.name, region.account.sees_newer_releases)
