"""report.html: one file that works offline.

The page's script draws the overview from a small block of JSON. Each rollout follows as a compressed
block that is unpacked only when it is opened, and is written before the next is read.
"""

import base64
import hashlib
import os
import zlib
from collections.abc import Iterator
from html import escape
from pathlib import Path

import orjson

from firegoat_ci.records.run import Run
from firegoat_ci.report import page_data, wording
from firegoat_ci.store.results import RunFolder

ASSETS = Path(__file__).with_name("assets")


def _joined(*names: str) -> str:
    return "".join((ASSETS / name).read_text(encoding="utf-8") for name in names)


def _style() -> str:
    return _joined("base.css", "report.css")


def _script() -> str:
    return _joined("dom.js", "overview.js", "rollout.js", "router.js")


def content_security_policy() -> str:
    """Only the page's own script and style run, and it can load nothing. A server sends the same."""
    script, style = (base64.b64encode(hashlib.sha256(s.encode()).digest()) for s in (_script(), _style()))
    return (
        f"default-src 'none'; script-src 'sha256-{script.decode()}'; style-src 'sha256-{style.decode()}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def write(run: Run, folder: RunFolder) -> None:
    draft = folder.path / f".report.html.{os.urandom(4).hex()}"
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(_parts(run, folder))
        draft.replace(folder.path / "report.html")
    finally:
        draft.unlink(missing_ok=True)


def _parts(run: Run, folder: RunFolder) -> Iterator[str]:
    headline = escape(wording.headline(run))
    overview = orjson.dumps(page_data.overview(run)).decode().replace("<", "\\u003c")
    icon = base64.b64encode((ASSETS / "icon.svg").read_bytes()).decode()
    yield f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{content_security_policy()}">
<title>{headline} · Firegoat CI</title><link rel="icon" href="data:image/svg+xml;base64,{icon}">
<style>{_style()}</style></head>
<body><header class="top"><div class="wrap"><a class="brand" href="#">{_joined("icon.svg")}Firegoat CI</a>
<span class="muted mono">{escape(run.id)}</span></div></header>
<main class="wrap"><div id="overview"></div><div id="rollout" hidden></div>
<noscript><h1>{headline}</h1><p>This page needs JavaScript. summary.md has the same verdict.</p></noscript>
</main>
<script type="application/json" id="run">{overview}</script>
<script>{_script()}</script>
"""
    for lane in run.lanes:
        for rollout in lane.rollouts:
            packed = base64.b64encode(zlib.compress(orjson.dumps(page_data.detail(rollout, folder)), 1))
            yield f'<script type="text/plain" id="data-{escape(rollout.id)}">{packed.decode()}</script>\n'
    yield "</body></html>\n"
