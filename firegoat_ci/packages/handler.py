"""Stands in front of PyPI and the npm registry, and answers for the local builds alone."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from firegoat_ci.errors import UsageError
from firegoat_ci.gateway.files import file_response
from firegoat_ci.gateway.handler import Onward, Request, Response
from firegoat_ci.gateway.hosts import authority_of
from firegoat_ci.packages.builds import FILES_PATH, Build, read_build
from firegoat_ci.packages.indexes import npm_page, only_version, published_as, pypi_page
from firegoat_ci.records.network import Route

_REGISTRY_AT = {
    "pypi.org": "pypi",
    "pypi.python.org": "pypi",
    "files.pythonhosted.org": "pypi",
    "registry.npmjs.org": "npm",
    "registry.npmjs.com": "npm",
    "registry.yarnpkg.com": "npm",
}


class Packages:
    route: Route = "package"

    def __init__(self, files: Sequence[Path]) -> None:
        self._builds = [read_build(path) for path in dict.fromkeys(files)]
        self._registries: dict[str, dict[str, list[Build]]] = {}
        for build in self._builds:
            siblings = self._registries.setdefault(build.registry, {}).setdefault(build.name, [])
            for other in siblings:
                if other.version != build.version or other.filename == build.filename:
                    raise UsageError(
                        f"`packages` matches two builds of {build.name}: {other.path} and {build.path}. "
                        "Remove the stale one, or narrow the pattern."
                    )
            siblings.append(build)
        self.names = list(dict.fromkeys(build.name for build in self._builds))

    def claims(self, host: str) -> bool:
        return _REGISTRY_AT.get(host) in self._registries

    async def handle(self, request: Request, onward: Onward) -> Response:
        response = self._answer(request) if request.method in ("GET", "HEAD") else None
        if not response:
            return await onward(request)
        response.route = self.route
        # A copy that set-up left in a cache would hide the agent's own fetch.
        response.headers["Cache-Control"] = "no-store"
        return response

    def _answer(self, request: Request) -> Response | None:
        path = unquote(request.target.partition("?")[0])
        if path.startswith(FILES_PATH):
            found = (_download(build, request.method) for build in self._builds if build.target == path)
            return next(found, Response(404))
        registry = _REGISTRY_AT[request.host]
        builds = self._registries[registry]
        # A lock file names the published file itself, and asks no index.
        if files := builds.get(published_as(registry, path) or ""):
            same = (file for file in files if path.endswith(f"/{file.filename}"))
            return _download(build, request.method) if (build := next(same, None)) else only_version(files[0])
        origin = f"{request.scheme}://{authority_of(request.scheme, request.host, request.port)}"
        if registry == "npm":
            return npm_page(builds, origin, path)
        return pypi_page(builds, origin, path, request.headers.get("Accept", ""))


def _download(build: Build, method: str) -> Response:
    response = file_response(build.path, "application/octet-stream")
    response.reached = build.name if method == "GET" else None
    return response
