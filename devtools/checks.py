"""`./dev lint`, `./dev unit` and `./dev test`. The quick checks come first."""

import os

from devtools import cargo, install
from devtools.paths import BINARY, LINTERS, NODE, NODE_PACKAGES, PYTHON
from devtools.postgres import throwaway
from devtools.shell import run, run_on_harness, say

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
    say("tsc and Biome")
    node, programs = NODE / "bin" / "node", NODE_PACKAGES / "console" / "node_modules" / ".bin"
    run(node, programs / "tsc", "--project", "console")
    run(node, programs / "biome", "check", "--error-on-warnings")
    say("rustfmt")
    run("cargo", "fmt", "--all", "--check")
    say("cargo-deny")
    run(LINTERS / "bin" / "cargo-deny", "--locked", "check", "licenses", "sources")
    if cargo.prebuilt():
        say("MESHWRIGHT_BIN is set: skipping clippy and the Rust tests, which need a build")
        return
    say("clippy")
    cargo.cargo("clippy", "--locked", "--all-targets", "--", "--deny", "warnings")


def unit(cargo_arguments: list[str]) -> None:
    say("Rust tests")
    install.for_sandbox()
    with throwaway() as postgres:
        cargo.cargo("test", "--locked", *cargo_arguments, env={"MESHWRIGHT_TEST_POSTGRES": postgres.url()})


def test(pytest_arguments: list[str]) -> None:
    install.for_tests()
    lint()
    cargo.build()
    if not cargo.prebuilt():
        unit([])
    say("End-to-end tests")
    # Tests wait about as much as they compute, so there is one worker more than there are cores.
    workers = min((os.cpu_count() or 1) + 1, 6)
    run_on_harness(BINARY, "pytest", f"--numprocesses={workers}", *pytest_arguments)


def screenshot() -> None:
    install.for_tests()
    cargo.build()
    run_on_harness(BINARY, "pytest", "tests/console/screenshot.py")
