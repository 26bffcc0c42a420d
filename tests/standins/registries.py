"""Tiny packages, and one registry that serves them as PyPI and npm would."""

import io
import json
import tarfile
import zipfile

from standins.sites import Site


def wheel(folder, name, version, requires=()):
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", f"VERSION = {version!r}\n")
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def tarball(folder, name, version, **fields):
    path = folder / f"{name.replace('/', '-')}-{version}.tgz"
    manifest = json.dumps({"name": name, "version": version, **fields}).encode()
    with tarfile.open(path, "w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(manifest)
        archive.addfile(entry, io.BytesIO(manifest))
    return path


def registry(folder):
    """A site that holds version 9.0.0 of any package."""

    def answer(visit):
        path = visit.path.replace("%2f", "/").replace("%2F", "/")
        if path.startswith("/files/"):
            return visit.reply((folder / path[7:]).read_bytes(), content_type="application/octet-stream")
        if path.startswith("/simple/"):
            file = wheel(folder, path.split("/")[2].replace("-", "_"), "9.0.0").name
            return visit.reply(f'<a href="/files/{file}">{file}</a>', content_type="text/html")
        name = path[1:]
        dist = {"tarball": f"https://registry.npmjs.org/files/{tarball(folder, name, '9.0.0').name}"}
        versions = {"9.0.0": {"name": name, "version": "9.0.0", "dist": dist}}
        page = {"name": name, "dist-tags": {"latest": "9.0.0"}, "versions": versions}
        return visit.reply(json.dumps(page), content_type="application/json")

    return Site(answer)
