"""`./dev lint` and `./dev test`. The quick checks come first."""

import os

from devtools import cargo, install
from devtools.paths import BINARY, LINTERS, PYTHON, search_path
from devtools.shell import run, say

_SHELL_SCRIPTS = (".ci/run", "examples/portal-and-ci/apply.sh")


def lint() -> None:
    install.for_lint()
    say("ruff")
    run(PYTHON, "-m", "ruff", "check", "--quiet")
    run(PYTHON, "-m", "ruff", "format", "--check", "--quiet")
    say("shellcheck")
    run(LINTERS / "bin" / "shellcheck", *_SHELL_SCRIPTS)
    say("mypy")
    run(PYTHON, "-m", "mypy")
    say("rustfmt")
    run("cargo", "fmt", "--check")
    if cargo.prebuilt():
        say("MESHWRIGHT_BIN is set: skipping clippy and the Rust tests, which need a build")
        return
    say("clippy")
    cargo.cargo("clippy", "--locked", "--all-targets", "--", "--deny", "warnings")


def test(pytest_arguments: list[str]) -> None:
    install.for_tests()
    lint()
    cargo.build()
    if not cargo.prebuilt():
        say("Rust tests")
        cargo.cargo("test", "--locked")
    say("End-to-end tests")
    # Tests wait about as much as they compute, so there is one worker more than there are cores.
    workers = min((os.cpu_count() or 1) + 1, 6)
    env = {"MESHWRIGHT_BIN": str(BINARY), "PATH": search_path(os.environ.get("PATH", os.defpath))}
    run(PYTHON, "-m", "pytest", f"--numprocesses={workers}", *pytest_arguments, env=env)
