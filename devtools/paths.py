"""Where things live: the checkout's `.dev`, and a cache that all checkouts share."""

import os
import stat
from pathlib import Path


def _cache() -> Path:
    if chosen := os.environ.get("MESHWRIGHT_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "meshwright"


def _open_to_all(path: Path) -> bool:
    return all(part.stat().st_mode & stat.S_IXOTH for part in (path, *path.parents) if part.exists())


ROOT = Path(__file__).resolve().parent.parent
STATE = ROOT / ".dev"
CACHE = _cache()
TARGET = CACHE / "target"
VENV = CACHE / "venv"
PYTHON = VENV / "bin" / "python"
TOOLS = CACHE / "tools"
LINTERS = CACHE / "linters"
TOFU = CACHE / "tofu"
NODE = CACHE / "node"
NODE_PACKAGES = CACHE / "node-packages"
BINARY = STATE / "bin" / "meshwright"

# PostgreSQL refuses to run as root, and the user that runs it instead cannot read below root's home.
POSTGRES = (
    Path("/var/cache/meshwright/postgresql") if os.geteuid() == 0 and not _open_to_all(CACHE) else CACHE / "postgresql"
)


def search_path() -> str:
    """A PATH on which our pinned tools win. PostgreSQL's comes last: it brings an `openssl` of its own."""
    inherited = os.environ.get("PATH", os.defpath)
    return os.pathsep.join([str(TOOLS / "bin"), str(VENV / "bin"), inherited, str(POSTGRES / "bin")])
