"""A small client of the Kubernetes API."""

import json
from collections.abc import AsyncIterator

import aiohttp

from . import pki
from .interface import KubeError, Object

USER_AGENT = "sandbox"


class Api:
    def __init__(self, ca_pem: str, token: str, server: str = "") -> None:
        self.server = server
        """Empty while there is no API server to call."""
        self.tls = pki.client_context(ca_pem)
        self._authorization = f"Bearer {token}"
        self._resources: dict[tuple[str, str], Object] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.tls, limit=0),
            timeout=aiohttp.ClientTimeout(total=None),
            headers={"Accept-Encoding": "identity", "User-Agent": USER_AGENT},
        )

    async def close(self) -> None:
        self.server = ""
        await self._session.close()

    async def send(self, method: str, path: str, body: Object | None = None, **headers: str) -> tuple[int, bytes]:
        headers = {"authorization": self._authorization, **headers}
        try:
            async with self._session.request(
                method,
                self._url(path),
                data=None if body is None else json.dumps(body),
                headers={name.replace("_", "-"): value for name, value in headers.items()},
            ) as response:
                return response.status, await response.read()
        except aiohttp.ClientError as error:
            raise KubeError(503, str(error)) from error

    async def request(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Object:
        status, answer = await self.send(method, path, body, content_type=content_type, accept=accept)
        if status >= 400:
            raise KubeError(status, _explain(answer))
        result: Object = json.loads(answer)
        return result

    async def get(self, path: str) -> Object | None:
        return await self._if_found("GET", path)

    async def items(self, path: str) -> list[Object]:
        """List; a kind that is not installed has no items."""
        found = await self.get(path)
        return found["items"] if found else []

    async def delete(self, path: str, options: Object | None = None) -> None:
        await self._if_found("DELETE", path, options)

    async def patch(self, path: str, changes: Object) -> Object:
        return await self.request("PATCH", path, changes, "application/merge-patch+json")

    async def apply(self, manifest: Object, manager: str, force: bool = True) -> Object:
        query = f"fieldManager={manager}&force={str(force).lower()}"
        path = f"{await self._path_of(manifest)}?{query}"
        return await self.request("PATCH", path, manifest, "application/apply-patch+yaml")

    async def watch(self, path: str) -> AsyncIterator[Object]:
        headers = {"Authorization": self._authorization}
        try:
            async with self._session.get(self._url(path), headers=headers) as response:
                response.raise_for_status()
                # An event can be longer than aiohttp's limit for a line.
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in lines:
                        yield json.loads(line)
        except aiohttp.ClientError as error:
            raise KubeError(503, str(error)) from error

    def _url(self, path: str) -> str:
        if not self.server:
            raise KubeError(503, "the API server is not running")
        return self.server + path

    async def _if_found(self, method: str, path: str, body: Object | None = None) -> Object | None:
        try:
            return await self.request(method, path, body)
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    async def _path_of(self, manifest: Object) -> str:
        version, kind, metadata = manifest["apiVersion"], manifest["kind"], manifest["metadata"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, kind) not in self._resources:
            for resource in (await self.request("GET", root))["resources"]:
                if "/" not in resource["name"]:
                    self._resources[version, resource["kind"]] = resource
        resource = self._resources.get((version, kind))
        if resource is None:
            raise KubeError(404, f"{version} has no kind {kind}")
        if resource["namespaced"]:
            root += f"/namespaces/{metadata.get('namespace', 'default')}"
        return f"{root}/{resource['name']}/{metadata['name']}"


def _explain(answer: bytes) -> str:
    try:
        status = json.loads(answer)
    except ValueError:
        return answer.decode(errors="replace")
    # A refused eviction names its budget only among the causes.
    causes = [each.get("message", "") for each in status.get("details", {}).get("causes", [])]
    message = status.get("message", "")
    return " ".join([message, *(cause for cause in causes if cause not in message)])
