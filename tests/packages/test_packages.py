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
