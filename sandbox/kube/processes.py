"""Child processes that cannot outlive the sandbox."""

import asyncio
import os
import shutil
import socket
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

# The subshell blocks on a pipe that only the sandbox writes to. However the sandbox ends, the pipe
# closes, and the subshell kills its own process group, which holds just itself and the program.
_TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -9 0) & exec "$@" 3<&-'

# One thread and rarer collections take a third off an API server's start-up CPU.
_GO_SETTINGS = {"GOMAXPROCS": "1", "GOGC": "200"}

_START_SECONDS = 180


class StartError(Exception):
    pass


class Child:
    def __init__(self, process: asyncio.subprocess.Process, tether: int, log: Path) -> None:
        self._process = process
        self._tether: int | None = tether
        self._log = log

    @classmethod
    async def spawn(cls, program: str, arguments: Sequence[str], directory: Path) -> "Child":
        path = shutil.which(program)
        if path is None:
            raise StartError(f"{program} is not on PATH; ./dev up installs it")
        log = directory / f"{program}.log"
        reading, tether = os.pipe()
        try:
            with log.open("wb") as output:
                process = await asyncio.create_subprocess_exec(
                    *["/bin/sh", "-c", _TETHER, program, os.path.abspath(path), *arguments],
                    stdin=reading,
                    stdout=output,
                    stderr=output,
                    cwd=directory,
                    env=_GO_SETTINGS,
                    start_new_session=True,
                )
        except BaseException:
            os.close(tether)
            raise
        finally:
            os.close(reading)
        return cls(process, tether, log)

    async def wait_until(self, is_ready: Callable[[], Awaitable[bool]]) -> None:
        deadline = asyncio.get_running_loop().time() + _START_SECONDS
        while not await is_ready():
            if self._process.returncode is not None or asyncio.get_running_loop().time() > deadline:
                await self.stop()
                ending = self._log.read_text(errors="replace")[-1000:]
                raise StartError(f"{self._log.stem} did not start: {ending}")
            await asyncio.sleep(0.1)

    async def stop(self) -> None:
        if self._tether is not None:
            os.close(self._tether)
            self._tether = None
        await self._process.wait()


async def spawn_listening(
    spawn: Callable[[int], Awaitable[Child]], is_ready: Callable[[int], Awaitable[bool]]
) -> tuple[Child, int]:
    """Start a program on a free port; again if another process takes that port first."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port: int = probe.getsockname()[1]
        child = await spawn(port)
        try:
            await child.wait_until(partial(is_ready, port))
        except BaseException as error:
            await child.stop()
            if not (isinstance(error, StartError) and "address already in use" in str(error)):
                raise
        else:
            return child, port
