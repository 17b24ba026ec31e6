"""Cargo, on the target directory that all checkouts share."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from devtools.paths import BINARY, ROOT, TARGET
from devtools.shell import DevError, exclusive, run, say

# What a package's build reads, below its directory.
_INPUTS = ("Cargo.toml", "*.rs", "*.json", "*.yaml", "src/**/*", "migrations/*", ".sqlx/*", "console/**/*")
_ENV = {"CARGO_TARGET_DIR": str(TARGET)}


def cargo(*arguments: str, env: Mapping[str, str] | None = None) -> None:
    with _our_turn():
        run("cargo", *arguments, env={**_ENV, **(env or {})})


def prebuilt() -> Path | None:
    """The binary that MESHWRIGHT_BIN names, which stands in for a build."""
    if not (chosen := os.environ.get("MESHWRIGHT_BIN")):
        return None
    if not os.access(chosen, os.X_OK):
        raise DevError(f"MESHWRIGHT_BIN is {chosen}, which is not a program")
    return Path(chosen).resolve()


def build() -> None:
    """Puts the service at `.dev/bin/meshwright`, where another checkout's build cannot replace it."""
    if chosen := prebuilt():
        _place(chosen)
        return
    built = TARGET / "debug" / "meshwright"
    say("Building" if built.exists() else "Building. The first build compiles the cloud SDKs: about 12 min on 2 cores")
    with _our_turn():
        run("cargo", "build", "--locked", env=_ENV)
        _place(built)


def build_release() -> Path:
    """Like `build`, but optimised and under another name."""
    if chosen := prebuilt():
        return chosen
    say("Building for release")
    with _our_turn():
        run("cargo", "build", "--locked", "--release", env=_ENV)
        return _place(TARGET / "release" / "meshwright", BINARY.with_name("meshwright-release"))


def install(source: list[str], root: Path, release: bool) -> None:
    """`cargo install` into `root`. It reuses the cached dependencies, and replaces no checkout's build."""
    # Finished programs go to the target directory, and all else to the build directory. DATABASE_URL is no URL, so a
    # build that wanted a database would fail.
    env = {"CARGO_BUILD_BUILD_DIR": str(TARGET), "CARGO_TARGET_DIR": str(root / "target"), "DATABASE_URL": "none"}
    # With a profile that no checkout has, the intermediate files get names of their own.
    # That carries over to each of our packages, as they all depend on this one.
    apart = f"--config=profile.{'release' if release else 'dev'}.package.meshwright-spec.codegen-units=15"
    with _our_turn():
        run(
            "cargo", "install", "--locked", *([] if release else ["--debug"]), apart, f"--root={root}", *source, env=env
        )


def _place(program: Path, destination: Path = BINARY) -> Path:
    # A running binary cannot be written to, but it can be replaced.
    destination.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(program, destination.with_suffix(".new"))).replace(destination)


@contextmanager
def _our_turn() -> Iterator[None]:
    """Cargo judges by file times, so it would take another checkout's newer build for ours. We judge by content."""
    if shutil.which("cargo") is None:
        raise DevError("cargo is not on PATH. Install Rust from https://rustup.rs")
    with exclusive(TARGET / "dev.lock"):
        for package in packages():
            stamp, digest = TARGET / f"{package.relative_to(ROOT).name or 'program'}.sha256", _digest(package)
            if not stamp.exists() or stamp.read_text() != digest:
                for root in (package / "src" / "lib.rs", package / "src" / "main.rs", package / "build.rs"):
                    if root.exists():
                        os.utime(root)
                stamp.write_text(digest)
        yield


def packages() -> list[Path]:
    """The directories of the workspace's packages."""
    return [ROOT, *sorted(manifest.parent for manifest in ROOT.glob("crates/*/Cargo.toml"))]


def _digest(package: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _INPUTS for path in package.glob(pattern) if path.is_file()):
        digest.update(bytes(path) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
