"""The one etcd that all clusters share, each under a prefix of its own."""

import asyncio
import base64
import shutil
from pathlib import Path

import aiohttp

from .processes import Child, spawn_listening


class Etcd:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._starting = asyncio.Lock()
        self._child: Child | None = None
        self._port = 0

    async def url(self) -> str:
        """Start etcd if this is its first use."""
        async with self._starting:
            if self._child is None:
                self._child, self._port = await spawn_listening(self._spawn, _is_healthy)
        return _url(self._port)

    async def erase(self, prefix: str) -> None:
        if self._child is None:
            return
        # "0" is the character after "/".
        keys = {"key": f"{prefix}/", "range_end": f"{prefix}0"}
        body = {name: base64.b64encode(key.encode()).decode() for name, key in keys.items()}
        url = f"{_url(self._port)}/v3/kv/deleterange"
        async with aiohttp.request("POST", url, json=body) as response:
            response.raise_for_status()

    async def stop(self) -> None:
        if self._child is not None:
            child, self._child = self._child, None
            await child.stop()
            shutil.rmtree(self._directory / "data", ignore_errors=True)

    async def _spawn(self, port: int) -> Child:
        shutil.rmtree(self._directory, ignore_errors=True)
        self._directory.mkdir(parents=True)
        arguments = [
            "--data-dir=data",
            "--unsafe-no-fsync",
            f"--listen-client-urls={_url(port)}",
            f"--advertise-client-urls={_url(port)}",
            f"--listen-peer-urls={_url(0)}",
        ]
        return await Child.spawn("etcd", arguments, self._directory)


def _url(port: int) -> str:
    return f"http://127.0.0.1:{port}"


async def _is_healthy(port: int) -> bool:
    try:
        async with aiohttp.request("GET", f"{_url(port)}/health") as response:
            return response.ok
    except aiohttp.ClientError:
        return False
