"""A Chromium that can reach a sandbox's own servers and nothing else."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from firegoat_ci.errors import FiregoatError
from firegoat_ci.judge.tunnel import tunnel
from firegoat_ci.sandbox.protocol import Sandbox

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, BrowserType

ACTION_MS = 10_000
_SYSTEM_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
# None of the caller's secrets are in the browser's environment.
_INHERITED = ("PATH", "HOME", "TMPDIR", "LANG", "LD_LIBRARY_PATH")
_FLAGS = (
    # A SOCKS proxy carries TCP alone, so whatever uses UDP is off.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--js-flags=--max-old-space-size=1024",
)


def require_browser() -> None:
    """Raises `FiregoatError` unless `browser` checks can run here."""
    if find_spec("playwright") is None:
        raise FiregoatError("A `browser` check needs Playwright: pip install 'firegoat-ci[browser]'.")
    if _system_chromium():
        return
    from concurrent.futures import ThreadPoolExecutor

    # Playwright's blocking API refuses a thread that runs an event loop.
    with ThreadPoolExecutor(1) as thread:
        if not thread.submit(_has_own_chromium).result():
            raise FiregoatError("A `browser` check needs Chromium: run `playwright install chromium`.")


def _system_chromium() -> str | None:
    return next(filter(None, map(shutil.which, _SYSTEM_NAMES)), None)


def _has_own_chromium() -> bool:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        return os.path.exists(playwright.chromium.executable_path)


@asynccontextmanager
async def browse(sandbox: Sandbox) -> AsyncIterator["BrowserContext"]:
    from playwright.async_api import async_playwright

    async with tunnel(sandbox) as proxy, async_playwright() as playwright:
        browser = await _launch(playwright.chromium, proxy)
        try:
            # An app's own certificate is self-signed.
            context = await browser.new_context(accept_downloads=False, ignore_https_errors=True)
            context.set_default_timeout(ACTION_MS)
            yield context
        finally:
            await browser.close()


async def _launch(chromium: "BrowserType", proxy: str) -> "Browser":
    from playwright.async_api import Error

    async def launch(*, confined: bool) -> "Browser":
        return await chromium.launch(
            executable_path=None if os.path.exists(chromium.executable_path) else _system_chromium(),
            # Unless told so, Chromium goes round its proxy for loopback and link-local addresses.
            proxy={"server": proxy, "bypass": "<-loopback>"},
            args=_FLAGS,
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
            chromium_sandbox=confined,
        )

    # Chromium's own sandbox starts neither as root nor where user namespaces are shut off.
    if os.geteuid() != 0:
        with suppress(Error):
            return await launch(confined=True)
    return await launch(confined=False)
