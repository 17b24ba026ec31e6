"""`./dev package`: installs the service and the client as their users do, and tries each binary."""

import tempfile
from pathlib import Path

from devtools import cargo, install
from devtools.paths import ROOT
from devtools.shell import run, run_on_harness, say

_PROGRAMS = ("meshwright", "meshwright-client")


def package(release: bool) -> None:
    install.for_tests()
    with tempfile.TemporaryDirectory(prefix="meshwright-installed-") as roots:
        from_crates, from_git = Path(roots, "crates"), Path(roots, "git")
        _install_from_crates(from_crates, release)
        for name in _PROGRAMS:
            say(f"Installing {name} of the last commit from a git URL")
            cargo.install([f"--git={ROOT.as_uri()}", name], from_git, release)
        for root in (from_crates, from_git):
            run(root / "bin" / "meshwright-client", "validate", "--file", ROOT / "examples" / "cross-cloud.yaml")
            say(f"Provisioning an example with the service in {root}")
            run_on_harness(root / "bin" / "meshwright", "pytest", "--quiet", "tests/packaging/installed.py")


def _install_from_crates(root: Path, release: bool) -> None:
    """The sources are gone afterwards, so a binary that reads any of them at run time fails."""
    with tempfile.TemporaryDirectory(prefix="meshwright-crates-") as sources:
        # Installing them is the verification.
        published = ["--workspace", "--exclude=meshwright-testing"]
        run("cargo", "package", *published, "--locked", "--allow-dirty", "--no-verify", f"--target-dir={sources}")
        unpacked = {}
        for crate in Path(sources, "package").glob("*.crate"):
            # A crate's files all have one old date, by which cargo would take the last run's build for this one's.
            run("tar", "-xzmf", crate, "-C", sources)
            unpacked[crate.stem.rpartition("-")[0]] = Path(sources, crate.stem)
        for name in _PROGRAMS:
            say(f"Installing {name} from the packaged crates")
            # No registry has the libraries yet, so the unpacked ones stand in for them, in the lock file too.
            patches = [f'--config=patch.crates-io.{it}.path="{path}"' for it, path in unpacked.items() if it != name]
            run("cargo", "update", "--workspace", "--quiet", f"--manifest-path={unpacked[name]}/Cargo.toml", *patches)
            cargo.install([f"--path={unpacked[name]}", *patches], root, release)
