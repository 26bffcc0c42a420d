"""The judge's tools. They only read, and what they return is redacted and bounded."""

import posixpath
import re
from itertools import islice

from pydantic import Field

from firegoat_ci.judge.citations import source_name
from firegoat_ci.judge.conversation import Form, Tool, ToolError
from firegoat_ci.judge.dossier import Passage, Source, Weight, margin, sources_of, word
from firegoat_ci.judge.evidence import Evidence
from firegoat_ci.redaction import Redactor
from firegoat_ci.sandbox.protocol import Sandbox, SandboxDied
from firegoat_ci.text import clip, plain

PAGE = 16_000  # characters
HITS = 30
AROUND = 120
# The judge's words reach these scripts only as a variable's value.
_LIST = r"""cd "./$WANTED" && find . -maxdepth 3 \( -name .git -o -name node_modules -o -name .venv \) \
-prune -print -o -type f -print"""
_GREP = 'grep -rIniF -m 5 --exclude-dir=.git --exclude-dir=node_modules --exclude-dir=.venv -e "$WANTED" .'


class Search(Form):
    """Finds text, in any case, in the whole trace, the network log with its bodies, and the diff."""

    text: str
    skip: int = Field(0, description="Matches to skip.")


class Read(Form):
    """Reads a source whole, a page at a time: turn:N, request:N, diff or file:PATH."""

    source: str
    offset: int = 0


class ListFiles(Form):
    """Lists a folder of the workspace as it is now."""

    folder: str = "."


class SearchFiles(Form):
    """Finds text, in any case, in the workspace's files."""

    text: str


class Reader:
    def __init__(self, evidence: Evidence, redactor: Redactor) -> None:
        self._evidence = evidence
        self._redactor = redactor
        self.sources = sources_of(evidence.artifacts)

    @property
    def tools(self) -> list[Tool]:
        # The same with or without a sandbox: the tools are part of the cached prefix.
        return [
            Tool("search", Search, self._search),
            Tool("read", Read, self._read),
            Tool("list_files", ListFiles, self._list_files),
            Tool("search_files", SearchFiles, self._search_files),
        ]

    async def source(self, name: str) -> Source:
        name = source_name(name)
        if name.startswith("file:") and name not in self.sources:
            self.sources[name] = await self._file(name.removeprefix("file:"))
        if name not in self.sources:
            raise ToolError(f"There is no source {word(name)}.")
        return self.sources[name]

    async def _search(self, asked: Search) -> str:
        pattern = re.compile(r"\s+".join(map(re.escape, asked.text.split())), re.I)
        skip = max(asked.skip, 0)
        hits = (
            (source, passage, match)
            for source in self.sources.values()
            for passage in source.passages
            for match in pattern.finditer(passage.text)
        )
        found = [
            f"{source.name} ({source.about}), {passage.label}, "
            f"offset {source.offset(passage, match.start())}:\n"
            + margin(passage.text[max(match.start() - AROUND, 0) : match.start() + 2 * AROUND])
            for source, passage, match in islice(hits, skip, skip + HITS + 1)
        ]
        if len(found) > HITS:
            found[HITS] = f"[More matches follow: search again with skip {skip + HITS}.]"
        return "\n".join(found) or "No match."

    async def _read(self, asked: Read) -> str:
        text = (await self.source(asked.source)).render()
        start = max(asked.offset, 0)
        end = start + PAGE
        # A page may start inside a line, which must still stand behind the bar.
        lead = "| " if start and text[start - 1 : start] != "\n" else ""
        more = (
            f"\n[{len(text) - end:,} characters follow: read on from offset {end}.]"
            if len(text) > end
            else ""
        )
        return lead + text[start:end] + more or "Nothing is at that offset."

    async def _list_files(self, asked: ListFiles) -> str:
        return await self._look(_LIST, self._inside(asked.folder))

    async def _search_files(self, asked: SearchFiles) -> str:
        return await self._look(_GREP, asked.text)

    async def _look(self, script: str, wanted: str) -> str:
        try:
            done = await self._sandbox().run(script, timeout_s=20, env={"WANTED": wanted.replace("\0", "")})
        except (OSError, SandboxDied) as error:
            raise ToolError("The workspace cannot be read any more.") from error
        shown = (
            margin(clip(self._redactor.text(plain(done.output)), PAGE)) if done.output else "Nothing found."
        )
        return f"{shown}\n[It timed out, so there may be more.]" if done.timed_out else shown

    async def _file(self, path: str) -> Source:
        path, sandbox = self._inside(path), self._sandbox()
        try:
            content = await sandbox.read(posixpath.join(sandbox.workdir, path))
        except (OSError, SandboxDied) as error:
            raise ToolError(f"{word(path)} is missing, is not a plain file, or is over 1 MB.") from error
        weight: Weight = "proof" if self._agent_touched(path) else "context"
        about = "as it is now" if weight == "proof" else "the agent never touched or named it"
        text = self._redactor.text(plain(content.decode(errors="replace")))
        return Source(f"file:{word(path)}", about, (Passage("content", text, weight),))

    def _agent_touched(self, path: str) -> bool:
        """Any other file is the scaffold's, set-up's or a check's, and proves nothing about the agent."""
        artifacts = self._evidence.artifacts
        named = re.compile(rf"(?<![\w.-]){re.escape(path)}(?![\w-])")
        return f" b/{path}\n" in artifacts.diff or any(
            named.search(str(call.arguments)) for _, call in artifacts.trace.agent_calls()
        )

    def _inside(self, path: str) -> str:
        workdir = self._sandbox().workdir
        relative = posixpath.relpath(posixpath.join(workdir, path.replace("\0", "")), workdir)
        if relative.partition("/")[0] == "..":
            raise ToolError("Only the workspace can be read.")
        return relative

    def _sandbox(self) -> Sandbox:
        if self._evidence.sandbox is None:
            raise ToolError("The workspace is gone. The trace and the diff are all that is left of it.")
        return self._evidence.sandbox
