"""Finds or installs the Chromium that the console's tests drive."""

import os
import shutil
from contextlib import suppress

from devtools.paths import CACHE, PYTHON
from devtools.shell import DevError, exclusive, run, say

_SETTING = "MESHWRIGHT_CHROMIUM"
_DOWNLOADS = CACHE / "browsers"


def find() -> str | None:
    if chosen := os.environ.get(_SETTING):
        if not (found := shutil.which(chosen)):
            raise DevError(f"{_SETTING} names {chosen}, which is not a program")
        return found
    downloaded = (str(path) for path in sorted(_DOWNLOADS.glob("chromium-*/*/chrome"), reverse=True))
    return shutil.which("chromium") or shutil.which("google-chrome") or next(downloaded, None)


def install() -> None:
    with exclusive(CACHE / "install.lock"):
        if not find() and os.geteuid() == 0 and shutil.which("apt-get"):
            say("Installing Chromium with apt-get")
            # Ubuntu has no such package, and gets the download instead.
            with suppress(DevError):
                run("apt-get", "update", "-qq")
                packages = ["--no-install-recommends", "chromium", "fonts-inter"]
                run("apt-get", "install", "-qq", "--yes", *packages, env={"DEBIAN_FRONTEND": "noninteractive"})
        if not find():
            say(f"Downloading Chromium into {_DOWNLOADS}. To use a browser that you have, set {_SETTING}")
            env = {"PLAYWRIGHT_BROWSERS_PATH": str(_DOWNLOADS)}
            run(PYTHON, "-m", "playwright", "install", "--no-shell", "chromium", env=env)
