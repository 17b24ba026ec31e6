"""Running commands and talking to the person at the terminal."""

import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from devtools.paths import PYTHON, ROOT, search_path


class DevError(Exception):
    """A failure whose message says all there is to say, shown without a traceback."""


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def run(*command: str | Path, env: Mapping[str, str] | None = None) -> None:
    """Runs a command in the checkout, with `env` laid over our environment."""
    words = [str(word) for word in command]
    try:
        status = subprocess.call(words, cwd=ROOT, env={**os.environ, **(env or {})})
    except FileNotFoundError:
        raise DevError(f"{words[0]} is not installed") from None
    if status != 0:
        raise DevError(f"`{shlex.join(words)}` exited with status {status}")


def run_on_harness(binary: Path, module: str, *arguments: str) -> None:
    """Runs a Python module that drives this binary through `tests/harness`, with the pinned tools."""
    env = {"MESHWRIGHT_BIN": str(binary), "PATH": search_path(), "PYTHONPATH": str(ROOT / "tests")}
    run(PYTHON, "-m", module, *arguments, env=env)


@contextmanager
def exclusive(lock: Path) -> Iterator[None]:
    """Waits for any other `./dev` that holds the same lock file."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another ./dev, which holds {lock}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write_private(path: Path, text: str) -> None:
    """Writes a file that holds credentials."""
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
