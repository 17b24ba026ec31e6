"""`./dev package`: installs the service as its users do, and has each binary provision an example."""

import tempfile
from pathlib import Path

from devtools import cargo, install
from devtools.paths import ROOT
from devtools.shell import run, run_on_harness, say


def package(release: bool) -> None:
    install.for_tests()
    with tempfile.TemporaryDirectory(prefix="meshwright-installed-") as roots:
        binaries = [_from_crate(Path(roots, "crate"), release), _from_git(Path(roots, "git"), release)]
        for binary in binaries:
            say(f"Provisioning an example with {binary}")
            run_on_harness(binary, "pytest", "--quiet", "tests/packaging/installed.py")


def _from_crate(root: Path, release: bool) -> Path:
    """The sources are gone afterwards, so a binary that reads any of them at run time fails."""
    say("Installing from the packaged crate")
    with tempfile.TemporaryDirectory(prefix="meshwright-crate-") as sources:
        # Installing it is the verification.
        run("cargo", "package", "--locked", "--allow-dirty", "--no-verify", f"--target-dir={sources}")
        (crate,) = Path(sources, "package").glob("*.crate")
        # A crate's files all have one old date, by which cargo would take the last run's build for this one's.
        run("tar", "-xzmf", crate, "-C", sources)
        return cargo.install([f"--path={Path(sources, crate.stem)}"], root, release)


def _from_git(root: Path, release: bool) -> Path:
    say("Installing the last commit from a git URL")
    return cargo.install([f"--git={ROOT.as_uri()}"], root, release)
