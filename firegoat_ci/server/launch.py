"""Starts the server: its lock, its socket, its first key and its worker."""

import gc
import logging
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import uvicorn
from filelock import FileLock, Timeout

from firegoat_ci.errors import FiregoatError, UsageError
from firegoat_ci.gateway.hosts import as_address, authority_of
from firegoat_ci.models.providers import KEY_VARIABLES
from firegoat_ci.server import accounts
from firegoat_ci.server.client import KEY_VARIABLE
from firegoat_ci.server.settings import Settings
from firegoat_ci.server.state import State
from firegoat_ci.text import count

_SHORTEST_OPEN_KEY = 24
_RESTART_S = 2


def serve(settings: Settings, environ: Mapping[str, str], say: Callable[[str], None]) -> None:
    state = State(settings, environ, answers_polls=True)
    prompts = {variant.prompt for variant in state.file.read().variants} if state.file else set()
    with _only_server(settings), _listen(settings) as listener:
        address, port = listener.getsockname()[:2]
        state.settings = settings = settings.model_copy(update={"port": port})
        is_local = (found := as_address(address)) is not None and found.is_loopback
        about_key = _first_key(state, is_local)
        with _worker(settings):
            from firegoat_ci.server.app import create_app

            config = uvicorn.Config(
                create_app(state),
                log_level="warning",
                access_log=False,
                ws="none",
                timeout_graceful_shutdown=5,
            )
            shown = "127.0.0.1" if address in ("0.0.0.0", "::") else settings.host
            url = settings.public_url or f"http://{authority_of('http', shown, port)}"
            say(
                f"Firegoat CI is at {url}\n  REST  {url}/api/v1\n  MCP   {url}/api/mcp\n"
                f"  Data  {settings.data}"
            )
            if prompts:
                say(f"  File  {settings.config}, with {count(len(prompts), 'prompt')}")
            if not environ.get(KEY_VARIABLES["anthropic"], "").strip():
                say(f"\n{KEY_VARIABLES['anthropic']} is not set, so only prompts that need no judge can run.")
            if about_key:
                say(f"\n{about_key}")
            if not is_local and not url.startswith("https://"):
                say("\nKeys cross the network unencrypted. Put a TLS proxy in front, and set --public-url.")
            gc.freeze()  # or each full collection walks all that was imported, while polls wait
            # uvicorn raises the signal again once it has stopped, and the worker must be waited for.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])


@contextmanager
def _only_server(settings: Settings) -> Iterator[None]:
    try:
        held = FileLock(settings.data / "server.lock").acquire(timeout=0.5)
    except Timeout:
        raise FiregoatError(
            f"Another server is using {settings.data}. Stop it, or give this one its own --data."
        ) from None
    with held:
        yield


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise FiregoatError(
            f"Cannot listen on {settings.host}:{settings.port}: {error}. Choose another --host or --port."
        ) from None


def _first_key(state: State, is_local: bool) -> str | None:
    given = state.environ.get(KEY_VARIABLE, "").strip()
    if state.db.one("SELECT 1 FROM keys WHERE org = ?", accounts.FIRST_ORG):
        stray = given and not accounts.key_of(state.db, given)
        return (
            f"{KEY_VARIABLE} is not a key of this server. `firegoat-ci keys create` makes one."
            if stray
            else None
        )
    if not (given.isascii() and given.isprintable()):
        raise UsageError(f"{KEY_VARIABLE} holds a character that no header can. Unset it to have a key made.")
    if given and not is_local and len(given) < _SHORTEST_OPEN_KEY:
        raise UsageError(
            f"Off loopback, {KEY_VARIABLE} needs {_SHORTEST_OPEN_KEY} random characters or more."
        )
    _, token = accounts.create_key(state.db, accounts.FIRST_ORG_NAME, "first key", given)
    if given:
        return f"{KEY_VARIABLE} is now the first API key."
    return f"This key calls the API and signs you in. It is shown only once:\n  export {KEY_VARIABLE}={token}"


@contextmanager
def _worker(settings: Settings) -> Iterator[None]:
    """Keeps one running, and at the end waits while it clears its sandboxes away."""
    done = threading.Event()

    def keep() -> None:
        while not done.is_set():
            began = time.monotonic()
            # -P: the current folder is the user's. Its own session: Ctrl-C is the server's to handle.
            command = [sys.executable, "-P", "-m", "firegoat_ci.server.worker"]
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
            ) as worker:
                assert worker.stdin
                with suppress(BrokenPipeError):
                    worker.stdin.write(f"{settings.model_dump_json()}\n".encode())
                while worker.poll() is None and not done.wait(0.2):
                    pass
            if not done.wait(0):
                logging.getLogger(__name__).warning(
                    "The worker ended (%s). Starting another.", worker.returncode
                )
                done.wait(began + _RESTART_S - time.monotonic())  # one that cannot start must not spin

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()
