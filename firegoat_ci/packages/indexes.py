"""What the registries would say of a package if the local build were its only release."""

import base64
import html
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from multidict import CIMultiDict
from packaging.utils import canonicalize_name

from firegoat_ci.gateway.handler import Response
from firegoat_ci.packages.builds import PUBLISHED, Build

Builds = Mapping[str, Sequence[Build]]  # by name

_SIMPLE = re.compile(r"/simple/([^/]+)/?")
_PYPI_JSON = re.compile(r"/pypi/([^/]+)(?:/([^/]+))?/json/?")
_NPM = re.compile(r"/((?:@[^/]+/)?[^/]+)(?:/([^/]+))?/?")
_NPM_FILE = re.compile(r"/((?:@[^/]+/)?[^/]+)/-/.+\.tgz")
_PYPI_FILE = re.compile(r"/packages/.+/(?:([^/-]+)-[^/]+\.whl|([^/]+)-\d[^/-]*\.(?:tar\.gz|zip))")
_SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"


def _respond(body: str, content_type: str, status: int = 200) -> Response:
    return Response(status, headers=CIMultiDict({"Content-Type": content_type}), body=body.encode())


def _json(document: object, content_type: str = "application/json") -> Response:
    return _respond(json.dumps(document), content_type)


def only_version(build: Build) -> Response:
    reason = f"only the local build of {build.name}, version {build.version}, is served"
    return _respond(json.dumps({"error": reason}), "application/json", 404)


def published_as(registry: str, path: str) -> str | None:
    """The package that this is a released file of."""
    if registry == "npm":
        return found[1] if (found := _NPM_FILE.fullmatch(path)) else None
    return canonicalize_name(found[1] or found[2]) if (found := _PYPI_FILE.fullmatch(path)) else None


def pypi_page(builds: Builds, origin: str, path: str, accept: str) -> Response | None:
    """None if the path is not about one of these packages."""
    found = _SIMPLE.fullmatch(path) or _PYPI_JSON.fullmatch(path)
    if not found or not (files := builds.get(canonicalize_name(found[1]))):
        return None
    if found.re is _PYPI_JSON:
        return _release(files, origin) if found[2] in (None, files[0].version) else only_version(files[0])
    return _simple_json(files, origin) if _SIMPLE_JSON in accept else _simple_html(files, origin)


def _simple_html(files: Sequence[Build], origin: str) -> Response:
    links = "".join(
        f'<a href="{file.url(origin)}#sha256={file.sha256.hex()}">{html.escape(file.filename)}</a>\n'
        for file in files
    )
    return _respond(f"<!DOCTYPE html>\n<html><body>\n{links}</body></html>\n", "text/html")


def _file(file: Build, origin: str) -> dict[str, Any]:
    return {"filename": file.filename, "url": file.url(origin), "size": file.path.stat().st_size}


def _simple_json(files: Sequence[Build], origin: str) -> Response:
    listed = [
        {**_file(file, origin), "hashes": {"sha256": file.sha256.hex()}, "upload-time": PUBLISHED}
        for file in files
    ]
    page = {"meta": {"api-version": "1.1"}, "name": files[0].name, "versions": [files[0].version]}
    return _json({**page, "files": listed}, _SIMPLE_JSON)


def _release(files: Sequence[Build], origin: str) -> Response:
    listed = [
        {
            **_file(file, origin),
            "digests": {"sha256": file.sha256.hex()},
            "packagetype": "bdist_wheel" if file.filename.endswith(".whl") else "sdist",
            "upload_time_iso_8601": PUBLISHED,
            "yanked": False,
        }
        for file in files
    ]
    return _json({"info": files[0].manifest, "urls": listed, "releases": {files[0].version: listed}})


def npm_page(builds: Builds, origin: str, path: str) -> Response | None:
    """None if the path is not about one of these packages."""
    found = _NPM.fullmatch(path)
    if not found or found[1] not in builds:
        return None
    build = builds[found[1]][0]
    release = _npm_release(build, origin)
    if found[2]:
        return _json(release) if found[2] in ("latest", build.version) else only_version(build)
    # Docs for a pre-release say `acme@beta` or `acme@next`.
    tags = ("latest", "next", *re.findall(r"^[\d.]+-([A-Za-z]{2,})", build.version))
    return _json(
        {
            "name": build.name,
            "dist-tags": dict.fromkeys(tags, build.version),
            "versions": {build.version: release},
            "time": dict.fromkeys(("created", "modified", build.version), PUBLISHED),
            "modified": PUBLISHED,
        }
    )


def _npm_release(build: Build, origin: str) -> dict[str, Any]:
    scripts = build.manifest.get("scripts")
    return {
        **build.manifest,
        "_id": f"{build.name}@{build.version}",
        "version": build.version,
        "hasInstallScript": isinstance(scripts, dict)
        and any(name in scripts for name in ("preinstall", "install", "postinstall")),
        "dist": {
            "tarball": build.url(origin),
            "shasum": build.digest("sha1").hex(),
            "integrity": f"sha512-{base64.b64encode(build.digest('sha512')).decode()}",
        },
    }
