import re
import shutil
import tarfile
from pathlib import Path

import pip
import pytest
from standins.registries import registry, tarball, wheel
from standins.sites import client_for, url_map
from uv import find_uv_bin

from firegoat_ci.errors import UsageError
from firegoat_ci.gateway.handler import Response
from firegoat_ci.packages.handler import Packages

INSTALLS = {
    "pip": "PYTHONPATH=/tmp/tools python3 -m pip install -t out Acme.SDK; cat out/*.py",
    "uv": "chmod +x /tmp/tools/uv; /tmp/tools/uv pip install --target out acme-sdk; cat out/*.py",
    "npm": "npm install --no-audit @acme/sdk; cat node_modules/{@acme/sdk,dep}/package.json",
}


@pytest.mark.parametrize("tool", INSTALLS)
async def test_a_plain_install_gets_the_local_build(open_gateway, start_sandbox, tmp_path, tool):
    files = [
        wheel(tmp_path, "acme_sdk", "1.0.0rc1", ["dep"]),
        tarball(tmp_path, "@acme/sdk", "1.0.0-rc.1", dependencies={"dep": "*"}),
    ]
    (tools := tmp_path / "tools").mkdir()
    if tool == "uv":
        shutil.copy(find_uv_bin(), tools)
    if tool == "pip":
        shutil.copytree(Path(pip.__file__).parent, tools / "pip")
    with registry(tmp_path) as site:
        gateway, registries = open_gateway(), url_map({"pypi.org": site.url, "registry.npmjs.org": site.url})
        session = gateway.session([Packages(files), registries], sealed=True)
        sandbox = await start_sandbox(session, trust=gateway.trust)
        await sandbox.copy_in(tools, "/tmp/tools")
        done = await sandbox.run(INSTALLS[tool], timeout_s=120)
    assert done.exit_code == 0 and "1.0.0" in done.output and "9.0.0" in done.output, done.output
    fetched = {
        (entry.reached, entry.target[-4:])
        for entry in session.log
        if entry.route == "package" and entry.reached
    }
    assert fetched == {("@acme/sdk", ".tgz") if tool == "npm" else ("acme-sdk", ".whl")}


class Internet:
    def claims(self, host):
        return True

    async def handle(self, request, onward):
        return Response(200, body=b"published")


async def test_a_lock_file_cannot_fetch_the_published_build(open_gateway, tmp_path):
    files = [wheel(tmp_path, "acme_sdk", "1.0"), tarball(tmp_path, "@acme/sdk", "1.0.0")]
    npm, pypi = "https://registry.npmjs.org", "https://files.pythonhosted.org/packages/ab/cd/ef"
    gateway = open_gateway()
    session = gateway.session([Packages(files), Internet()], sealed=True)
    async with client_for(gateway, session) as client:
        for url, file in [
            (f"{pypi}/{files[0].name}", files[0]),
            (f"{npm}/@acme/sdk/-/sdk-1.0.0.tgz", files[1]),
        ]:
            assert (await client.get(url)).content == file.read_bytes() and session.log[-1].reached
        for url in (
            f"{npm}/@acme%2fsdk/-/sdk-0.9.0.tgz",
            f"{pypi}/Acme_SDK-0.9-py3-none-any.whl",
            f"{pypi}/acme-sdk-0.9.tar.gz",
        ):
            reply = await client.get(url)
            assert reply.status_code == 404 and "only the local build" in reply.text
        for url in (f"{npm}/sdk/-/sdk-1.0.0.tgz", f"{pypi}/acme-sdk-extra-1.0.tar.gz"):
            assert (await client.get(url)).text == "published"
            # The log's room for bodies is for the product's exchanges.
            assert (session.log[-1].status, session.log[-1].response) == (200, None)


def test_bad_builds_are_refused_with_the_cause(tmp_path):
    with pytest.raises(UsageError, match="two builds of acme"):
        Packages([wheel(tmp_path, "acme", "1.0"), wheel(tmp_path, "acme", "1.1")])
    for name in ("a.tgz", "a-1-py3-none-any.whl", "a.whl", "a.txt"):
        (tmp_path / name).write_text("junk")
        with pytest.raises(UsageError, match=f"Cannot serve the package .*{name}"):
            Packages([tmp_path / name])


async def test_an_sdist_is_listed_under_its_real_name(open_gateway, tmp_path):
    (info := tmp_path / "PKG-INFO").write_bytes(b"Name: Acme.SDK\r\nVersion: 1.0\r\n")
    with tarfile.open(sdist := tmp_path / "build.tar.gz", "w:gz") as archive:
        archive.add(info, "acme/PKG-INFO")
    gateway = open_gateway()
    session = gateway.session([Packages([sdist])], sealed=True)
    async with client_for(gateway, session) as client:
        page = (await client.get("https://pypi.org/simple/ACME_sdk/")).text
        url, name = re.search(r'href="(.*?)#sha256=\w+">(.*?)<', page).groups()
        assert (name, (await client.get(url)).content) == ("acme_sdk-1.0.tar.gz", sdist.read_bytes())
    assert [entry.reached for entry in session.log] == [None, "acme-sdk"]
