"""The builtin agent's editor, with the name and the commands that Claude models know."""

import posixpath
import shlex

from firegoat_ci.agents.builtin_tools import Tool, ToolFailed, argument
from firegoat_ci.models.stream import Json
from firegoat_ci.redaction import Redactor
from firegoat_ci.sandbox.protocol import Sandbox

_LARGEST_FILE = 2 << 20
_DESCRIPTION = (
    "Views, creates and edits text files. `view` numbers a file's lines or lists a folder. `create` writes "
    "`file_text`, making missing folders. `str_replace` puts `new_str` in place of `old_str`, which must "
    "occur exactly once. `insert` puts `insert_text` after line `insert_line`, where 0 is the start."
)


def editor_tool(sandbox: Sandbox, redactor: Redactor) -> Tool:
    properties = {
        "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
        "path": {"type": "string", "description": f"Absolute, or relative to {sandbox.workdir}."},
        "view_range": {
            "type": "array",
            "items": {"type": "integer"},
            "description": "The first and last line to view, from 1. A last line of -1 is the file's end.",
        },
        **{name: {"type": "string"} for name in ("file_text", "old_str", "new_str", "insert_text")},
        "insert_line": {"type": "integer"},
    }
    schema = {"type": "object", "properties": properties, "required": ["command", "path"]}
    return Tool("str_replace_based_edit_tool", _DESCRIPTION, schema, _Editor(sandbox, redactor).run)


class _Editor:
    def __init__(self, sandbox: Sandbox, redactor: Redactor) -> None:
        self._sandbox = sandbox
        self._redactor = redactor

    async def run(self, arguments: Json) -> str:
        path = posixpath.join(self._sandbox.workdir, argument(arguments, "path", str))
        if "\0" in path:
            raise ToolFailed("A path cannot hold a NUL character.")
        try:
            match arguments.get("command"):
                case "view":
                    return await self._view(path, argument(arguments, "view_range", list, [1, -1]))
                case "create":
                    text = argument(arguments, "file_text", str)
                case "str_replace":
                    text = _replaced(await self._read(path), arguments)
                case "insert":
                    text = _inserted(await self._read(path), arguments)
                case _:
                    raise ToolFailed("`command` must be view, create, str_replace or insert.")
            await self._sandbox.write(path, text.encode(errors="surrogateescape"))
        except OSError as error:
            raise ToolFailed(f"{path}: {error.strerror or error}") from error
        return f"Saved {path}."

    async def _read(self, path: str) -> str:
        # Bytes that are not UTF-8 survive an edit.
        return (await self._sandbox.read(path, _LARGEST_FILE)).decode(errors="surrogateescape")

    async def _view(self, path: str, span: list[object]) -> str:
        try:
            text = await self._read(path)
        except OSError:
            listing = await self._sandbox.run(f"cd {shlex.quote(path)} && ls -Ap", timeout_s=30)
            if listing.exit_code:
                raise
            return listing.output
        # Before any lines are picked or numbered, which would break up a secret of several lines.
        lines = self._redactor.known_values(text).removesuffix("\n").split("\n")
        match span:
            case [int(first), int(last)] if 1 <= first <= len(lines) and (last == -1 or last >= first):
                chosen = lines[first - 1 : None if last == -1 else last]
                return "\n".join(f"{number}\t{line}" for number, line in enumerate(chosen, first))
        raise ToolFailed(f"`view_range` must be [first, last], and the file's lines are 1 to {len(lines)}.")


def _replaced(text: str, arguments: Json) -> str:
    old = argument(arguments, "old_str", str)
    if not old:
        raise ToolFailed("`old_str` is empty.")
    old = old if old in text else _with_endings_of(text, old)
    if (found := text.count(old)) != 1:
        raise ToolFailed(f"Nothing was changed: `old_str` must occur exactly once, and occurs {found} times.")
    return text.replace(old, _with_endings_of(text, argument(arguments, "new_str", str, "")))


def _inserted(text: str, arguments: Json) -> str:
    after, new = argument(arguments, "insert_line", int), argument(arguments, "insert_text", str)
    lines = text.split("\n")
    count = len(lines) - (not lines[-1])
    if not 0 <= after <= count:
        raise ToolFailed(f"`insert_line` must be from 0 to {count}.")
    at = sum(len(line) + 1 for line in lines[:after])
    new = ("\n" if at > len(text) else "") + new.removesuffix("\n") + "\n"
    return text[:at] + _with_endings_of(text, new) + text[at:]


def _with_endings_of(text: str, piece: str) -> str:
    """The model sees CRLF as LF, and writes it so."""
    is_crlf = 2 * text.count("\r\n") > text.count("\n")
    return piece.replace("\r\n", "\n").replace("\n", "\r\n") if is_crlf else piece
