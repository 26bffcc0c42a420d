"""Reads what a wheel, an sdist or an npm tarball is."""

import hashlib
import json
import re
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from firegoat_ci.errors import UsageError

# Apart from the registries' own paths, so that no cache or lock file mixes a build up with a release.
FILES_PATH = "/-/firegoat/"
# Installers can be set to refuse what was published lately.
PUBLISHED = "2000-01-01T00:00:00.000Z"
_MAX_MANIFEST_BYTES = 8 << 20
_NPM_NAME = re.compile(r"(?:@[\w.~-]+/)?[\w~-][\w.~-]*", re.ASCII)


@dataclass(frozen=True)
class Build:
    registry: Literal["npm", "pypi"]
    name: str  # for PyPI, normalised
    version: str
    path: Path
    filename: str
    manifest: dict[str, Any]  # package.json, or the `info` of PyPI's JSON API

    @cached_property
    def sha256(self) -> bytes:
        return self.digest("sha256")

    def digest(self, algorithm: str) -> bytes:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, algorithm).digest()

    @property
    def target(self) -> str:
        return f"{FILES_PATH}{self.sha256.hex()[:16]}/{self.filename}"

    def url(self, origin: str) -> str:
        return origin + quote(self.target)


def read_build(path: Path) -> Build:
    try:
        if path.name.endswith(".whl"):
            return _wheel(path)
        if path.name.endswith((".tgz", ".tar.gz")):
            return _tarball(path)
        cause = "it is not a .whl, .tar.gz or .tgz file"
    except OSError as error:
        cause = error.strerror or str(error)
    except (ValueError, EOFError, RecursionError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
    raise UsageError(
        f"Cannot serve the package {path}: {cause}. "
        "`packages` takes the files that `npm pack`, `python -m build` or `uv build` make."
    )


def _wheel(path: Path) -> Build:
    name, version, _, _ = parse_wheel_filename(path.name)
    with zipfile.ZipFile(path) as wheel:
        found = [entry for entry in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", entry)]
        if not found:
            raise ValueError("it holds no METADATA")
        with wheel.open(found[0]) as file:
            return Build("pypi", name, str(version), path, path.name, _info(file.read(_MAX_MANIFEST_BYTES)))


def _info(metadata: bytes) -> dict[str, Any]:
    fields = BytesHeaderParser().parsebytes(metadata)
    single = {key: fields[key.replace("_", "-")] for key in ("name", "version", "summary", "requires_python")}
    if not (single["name"] and single["version"]):
        raise ValueError("its metadata gives no name or no version")
    info = {key: value and str(value) for key, value in single.items()}
    return {**info, "requires_dist": fields.get_all("Requires-Dist"), "yanked": False}


def _tarball(path: Path) -> Build:
    found: dict[str, bytes] = {}
    with tarfile.open(path, "r:gz") as archive:
        for member in archive:
            name = member.name.removeprefix("./").partition("/")[2]
            if (
                name in ("PKG-INFO", "package.json")
                and member.isfile()
                and (file := archive.extractfile(member))
            ):
                found[name] = file.read(_MAX_MANIFEST_BYTES)
    if "PKG-INFO" in found:
        info = _info(found["PKG-INFO"])
        name, version = canonicalize_name(info["name"], validate=True), Version(info["version"])
        filename = f"{name.replace('-', '_')}-{version}.tar.gz"  # the one that installers look for
        return Build("pypi", name, str(version), path, filename, info)
    if "package.json" in found:
        return _npm_tarball(path, json.loads(found["package.json"]))
    raise ValueError("it holds neither a package.json nor a PKG-INFO")


def _npm_tarball(path: Path, manifest: object) -> Build:
    fields = manifest if isinstance(manifest, dict) else {}
    name, version = fields.get("name"), fields.get("version")
    if not (isinstance(name, str) and _NPM_NAME.fullmatch(name) and isinstance(version, str) and version):
        raise ValueError("its package.json gives no valid name or no version")
    version = version.strip().removeprefix("v").partition("+")[0]  # as `npm publish` cleans it
    return Build("npm", name, version, path, f"{name.rpartition('/')[2]}-{version}.tgz", fields)
