"""What the agent changed in its workspace, as a unified diff."""

import difflib
from dataclasses import dataclass

from firegoat_ci.sandbox.inside import jobs
from firegoat_ci.sandbox.supervised import SupervisedSandbox

# Matching lines is quadratic at worst. Past this many pairs, the changed stretch is shown whole.
_MAX_LINE_PAIRS = 250_000
_CONTEXT = 3


@dataclass(frozen=True)
class File:
    size: int
    modified: int
    content: bytes | None  # null where it was too large to take


Tree = dict[str, File]


async def read_tree(sandbox: SupervisedSandbox) -> Tree:
    """Raises `OSError` or `SandboxDied` if the agent has left nothing that can be read."""
    limit = jobs.MAX_TREE_BYTES + jobs.MAX_TREE_FILES * (4096 + jobs.TREE_ENTRY.size)
    return parse_tree(await sandbox.ask("tree", sandbox.workdir, limit=limit))


def parse_tree(data: bytes) -> Tree:
    tree: Tree = {}
    start = 0
    while len(data) - start >= jobs.TREE_ENTRY.size and len(tree) < jobs.MAX_TREE_FILES:
        name_length, size, modified, length = jobs.TREE_ENTRY.unpack_from(data, start)
        start += jobs.TREE_ENTRY.size + name_length
        name = data[start - name_length : start].decode(errors="replace").replace("\n", "\\n")
        tree[name] = File(size, modified, data[start : start + length] if length >= 0 else None)
        start += max(length, 0)
    return tree


def diff(before: Tree, after: Tree) -> str:
    # In a tree that was cut short, a missing file may only have been left out.
    cut_short = len(after) >= jobs.MAX_TREE_FILES
    paths = after.keys() if cut_short else before.keys() | after.keys()
    parts = [_file_diff(path, before.get(path), after.get(path)) for path in sorted(paths)]
    if cut_short:
        parts.append(f"[... only the newest {jobs.MAX_TREE_FILES:,} files were compared ...]\n")
    return "".join(parts)


def _file_diff(path: str, old: File | None, new: File | None) -> str:
    if old and new and _same(old, new):
        return ""
    header = f"diff --git a/{path} b/{path}\n"
    header += f"--- {f'a/{path}' if old else '/dev/null'}\n+++ {f'b/{path}' if new else '/dev/null'}\n"
    contents = [file.content if file else b"" for file in (old, new)]
    if any(content is None or b"\0" in content for content in contents):
        return f"{header}[... {new.size if new else 0:,} bytes, binary or too large to show ...]\n"
    old_lines, new_lines = ((content or b"").decode(errors="replace").splitlines() for content in contents)
    return header + "".join(f"{line}\n" for line in _hunks(old_lines, new_lines))


def _same(old: File, new: File) -> bool:
    if old.content is None or new.content is None:
        return (old.size, old.modified) == (new.size, new.modified)
    return old.content == new.content


def _hunks(old: list[str], new: list[str]) -> list[str]:
    if len(old) * len(new) <= _MAX_LINE_PAIRS:
        return list(difflib.unified_diff(old, new, lineterm="", n=_CONTEXT))[2:]
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    place = f"@@ -{start + 1},{len(old)} +{start + 1},{len(new)} @@"
    return [place, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]


def _common_length(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))
