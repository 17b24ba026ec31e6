"""What the control routes need from each simulated cloud."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from sandbox.clock import Clock

if TYPE_CHECKING:
    from sandbox.kube.interface import Kubernetes

Json = dict[str, Any]

DEFAULT_ACCOUNT = "111122223333"


@dataclass(frozen=True)
class InventoryItem:
    cloud: str
    account: str
    region: str
    type: str
    id: str
    tags: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Footing:
    """What an account runs on: the sandbox's own clock and API servers, unless it asked for others."""

    clock: Clock
    kubernetes: "Kubernetes"


@dataclass(frozen=True)
class DumpItem:
    cloud: str
    region: str
    type: str
    id: str
    details: Json


class Cloud(Protocol):
    def open_account(self, account: str, footing: Footing) -> None:
        """Sets up a fresh account that shares nothing with any other."""

    async def close_account(self, account: str) -> None:
        """Stops what runs for the account and forgets it."""

    def env(self, account: str) -> dict[str, str]:
        """The variables that point this cloud's SDKs and CLI at the account."""

    def inventory(self, account: str) -> Iterable[InventoryItem]:
        """All that the account holds beyond what it was opened with."""

    def dump(self, account: str) -> Iterable[DumpItem]:
        """The inventory and the default networks, with all settings and links."""


@runtime_checkable
class HasEgress(Protocol):
    """A cluster whose pods reach the internet from known addresses, which a peer in any cloud may allow."""

    def egress_addresses(self) -> list[str]: ...
