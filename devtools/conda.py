"""`python -m devtools.conda PREFIX SPEC...` installs conda-forge packages. It runs inside the venv."""

import asyncio
import os
import sys
from pathlib import Path

import rattler

from devtools.paths import CACHE


async def install(prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=CACHE / "conda" / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=CACHE / "conda" / "packages", show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    # All is written by now. An orderly exit can crash, as the interpreter shuts down under rattler's threads.
    os._exit(0)
