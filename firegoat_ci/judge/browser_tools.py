"""What the browser agent can do with a page. Each step joins the trace, with its screenshot."""

import asyncio
from base64 import b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urljoin

from playwright.async_api import BrowserContext, Dialog, Error, Locator, Page, Request, Response
from pydantic import Field

from firegoat_ci.definitions.values import is_in_sandbox
from firegoat_ci.judge.conversation import Content, Form, Tool
from firegoat_ci.judge.dossier import Source, turn_source
from firegoat_ci.records.rollout import Artifacts
from firegoat_ci.records.trace import ToolCall
from firegoat_ci.redaction import Redactor
from firegoat_ci.text import clip, one_line, plain

STEP_S = 30  # a page that never yields must not hold the rollout
PAGE_TEXT = 12_000
MAX_EVENTS = 10
MAX_SCREENSHOTS = 30
# Chromium drops its requests when this machine's interfaces change, as they do when a container starts.
_INTERRUPTED = "ERR_NETWORK_CHANGED"


class Open(Form):
    """Goes to a URL of the app, or a path."""

    url: str


class Element(Form):
    role: str = Field(description="As the page's outline gives it, or 'text' to go by visible text.")
    name: str = Field(description="Its name or text, or empty for any.")
    index: int = Field(0, description="Which match, from 0.")


class Click(Element):
    """Clicks an element."""


class Fill(Element):
    """Types into a field in place of its content, or picks a list's option."""

    text: str


class Press(Form):
    """Presses a key, such as Enter, Tab or PageDown."""

    key: str


class Wait(Form):
    """Waits up to 10 seconds, then looks again."""

    seconds: float


class Visit:
    def __init__(self, context: BrowserContext, slug: str, artifacts: Artifacts, redactor: Redactor) -> None:
        self._context = context
        self._slug = slug
        self._artifacts = artifacts
        self._redactor = redactor
        self._events: list[str] = []
        self._last_picture = b""
        self._pictures = 0
        self.steps: dict[str, Source] = {}  # what the page showed, less what the agent typed
        self.turns: list[int] = []
        self.trouble = ""  # of the last step
        context.on("weberror", lambda error: self._note(f"Script error: {error.error.message}"))
        context.on("requestfailed", self._not_loaded)
        context.on("dialog", self._accept)

    @property
    def tools(self) -> list[Tool]:
        actions: list[tuple[str, type[Form], Callable[[Any], Awaitable[None]]]] = [
            ("open", Open, self._open),
            ("click", Click, self._click),
            ("fill", Fill, self._fill),
            ("press", Press, self._press),
            ("wait", Wait, self._wait),
        ]
        return [Tool(name, form, partial(self._step, name, act)) for name, form, act in actions]

    async def start(self, url: str) -> Content:
        await self._context.new_page()
        return await self._step("open", self._open, Open(url=url))

    @property
    def _page(self) -> Page:
        if not self._context.pages:
            raise Error("The page closed itself.")
        return self._context.pages[-1]

    async def _step(self, name: str, act: Callable[[Any], Awaitable[None]], asked: Form) -> Content:
        self.trouble, seen, picture = "", "", b""
        try:
            async with asyncio.timeout(STEP_S):
                try:
                    await act(asked)
                except Error as error:
                    self.trouble = error.message.partition("\n")[0]
                seen, picture = await self._look()
        except (Error, TimeoutError):
            self.trouble = self.trouble or "The page does not respond."
        events, self._events = self._events, []
        output = self._redactor.text(plain("\n".join(filter(None, [self.trouble, *events, seen]))))
        self.trouble = one_line(self._redactor.text(self.trouble))
        return self._record(name, asked, clip(output, PAGE_TEXT), picture)

    async def _look(self) -> tuple[str, bytes]:
        page = self._page
        await asyncio.sleep(0.2)  # for the fetch that a click starts
        await page.wait_for_load_state("domcontentloaded")
        outline = await page.locator(":root").aria_snapshot()
        seen = f"URL: {page.url}\nTitle: {await page.title()}\n{outline}"
        # A frame that was refused its document has no URL, and asking for its text would wait for ever.
        frames = [frame for frame in page.frames if frame.url][:20]
        texts = await asyncio.gather(*(frame.inner_text(":root") for frame in frames), return_exceptions=True)
        visible = "\n".join([outline, *(text for text in texts if isinstance(text, str))])
        if self._redactor.text(visible) != visible:
            return f"{seen}\n[No screenshot: the page shows a secret.]", b""
        return seen, await page.screenshot() if self._pictures < MAX_SCREENSHOTS else b""

    def _record(self, name: str, asked: Form, output: str, picture: bytes) -> Content:
        trace = self._artifacts.trace
        number = len(trace.turns) + 1
        call = ToolCall(
            id=f"check-{number}", name=f"browser_{name}", output=output, is_error=bool(self.trouble)
        )
        turn = trace.add("system", calls=[call], phase="check")
        source = self.steps[f"turn:{number}"] = turn_source(turn)
        # Only now, so that the browser agent cannot quote its own words.
        turn.text, call.arguments = f"Check {self._slug}", self._redactor.value(asked.model_dump())
        self.turns.append(number)
        content: list[dict[str, Any]] = [{"type": "text", "text": source.render()}]
        if picture and picture != self._last_picture:
            self._last_picture, self._pictures = picture, self._pictures + 1
            call.images = [f"screenshots/{number}.png"]
            self._artifacts.images[call.images[0]] = picture
            image = {"type": "base64", "media_type": "image/png", "data": b64encode(picture).decode()}
            content.append({"type": "image", "source": image})
        return content

    def _note(self, event: str) -> None:
        if len(self._events) < MAX_EVENTS:
            self._events.append(one_line(self._redactor.text(event), 300))

    def _not_loaded(self, request: Request) -> None:
        ours = _INTERRUPTED in (request.failure or "")
        self._note(f"Not loaded{', by no fault of the app, so try again' if ours else ''}: {request.url}")

    async def _accept(self, dialog: Dialog) -> None:
        self._note(f"Dialog, accepted: {dialog.message}")
        with suppress(Error):
            await dialog.accept()

    async def _open(self, asked: Open) -> None:
        with suppress(ValueError):
            if is_in_sandbox(url := urljoin(self._page.url, asked.url)):
                if (response := await self._go(url)) and not response.ok:
                    self._note(f"Status: {response.status}")
                return
        raise Error("Only the app's own http and https addresses can be opened.")

    async def _go(self, url: str) -> Response | None:
        for _ in range(5):
            try:
                return await self._page.goto(url)
            except Error as error:
                if _INTERRUPTED not in error.message:
                    raise
                await asyncio.sleep(0.5)
        return await self._page.goto(url)

    def _find(self, asked: Element) -> Locator:
        if asked.role == "text":
            return self._page.get_by_text(asked.name).nth(asked.index)
        role: Any = asked.role
        return self._page.get_by_role(role, name=asked.name or None).nth(asked.index)

    async def _click(self, asked: Click) -> None:
        await self._find(asked).click()

    async def _fill(self, asked: Fill) -> None:
        field = self._find(asked)
        is_list = await field.and_(self._page.locator("select")).count()
        await (field.select_option(asked.text) if is_list else field.fill(asked.text))

    async def _press(self, asked: Press) -> None:
        await self._page.keyboard.press(asked.key)

    async def _wait(self, asked: Wait) -> None:
        await asyncio.sleep(min(asked.seconds, 10))
