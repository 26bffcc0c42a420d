"""Ordinary clients in real sandboxes reach an HTTPS preview by its production name, with no flags."""

import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from standins.registries import wheel
from standins.sites import Site, url_map

from firegoat_ci.sandbox.protocol import Spec

LIBRARIES = "anyio certifi h11 httpcore httpx idna pip requests typing_extensions urllib3"
SCRIPT = """
export PYTHONPATH=/tmp/libs URL=https://docs.acme.com
curl -sS $URL/page
python3 -W ignore -c "
import ssl, urllib.request, requests, httpx
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen('$URL/page', context=strict).read().decode())
print(requests.get('$URL/page').text, httpx.get('$URL/page').text)"
node -e "fetch('$URL/page').then(reply => reply.text()).then(console.log)"
git clone -q $URL/.git repo; cat repo/page
python3 -m pip install -q --disable-pip-version-check -t out $URL/acme-1.0-py3-none-any.whl; cat out/acme.py
"""


async def test_every_client_reaches_the_preview(backend, open_gateway, tmp_path):
    (libs := tmp_path / "libs").mkdir()
    for origin in (Path(spec.origin) for name in LIBRARIES.split() if (spec := find_spec(name))):
        if origin.name == "__init__.py":
            shutil.copytree(origin.parent, libs / origin.parent.name)
        else:
            shutil.copy(origin, libs)
    (tmp_path / "page").write_text("from the preview\n")
    wheel(tmp_path, "acme", "1.0")
    commit = "git -c user.name=a -c user.email=a@example.com commit -qm a"
    subprocess.run(
        f"git init -q && git add page && {commit} && git update-server-info",
        shell=True,
        cwd=tmp_path,
        check=True,
    )

    def serve(visit):
        file = tmp_path / visit.path.partition("?")[0][1:]
        visit.reply(
            *([file.read_bytes()] if file.is_file() else [b"", 404]), content_type="application/octet-stream"
        )

    with Site(serve, tls="localhost") as preview, Site(tls="docs.acme.com") as production:
        gateway = open_gateway({"docs.acme.com": ["127.0.0.1"]}, allow=[f"docs.acme.com:{production.port}"])
        session = gateway.session([url_map({"docs.acme.com": preview.url})])
        sandbox = await backend.start(Spec(trust=gateway.trust), session)
        await sandbox.copy_in(libs, "/tmp/libs")
        done = await sandbox.run(f"{SCRIPT}curl -sS $URL:{production.port}/page", timeout_s=150)
    assert (done.exit_code, done.output.count("from the preview")) == (0, 7), done.output
    assert "VERSION = '1.0'" in done.output and production.connections == 0
    assert {entry.reached for entry in session.log} == {"docs.acme.com"}
