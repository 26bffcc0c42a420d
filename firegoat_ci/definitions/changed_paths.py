"""`paths`: which of a pull request's changed files matter."""

import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path


def paths_match(patterns: Sequence[str], files: Iterable[str]) -> bool:
    """Patterns are as in .gitignore, and files are relative to the repository. No patterns match anything."""
    if not patterns:
        return True
    from pathspec import GitIgnoreSpec

    return any(map(GitIgnoreSpec.from_lines(patterns).match_file, files))


def repository_patterns(patterns: Sequence[str], folder: Path, fallback_root: Path) -> tuple[str, ...]:
    """Each pattern as read from the repository's root and from the folder of the file that names it.

    People mean either, and a lane that is wrongly skipped shows green. Raises `ValueError`.
    """
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        raise ValueError("These only exclude, so nothing would ever match. Put '**' first.")
    root = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), fallback_root)
    prefix = folder.relative_to(root).as_posix() if folder.is_relative_to(root) else "."
    result = []
    for pattern in patterns:
        if "{" in pattern or "\\" in pattern:
            raise ValueError(
                f"'{pattern}' would never match. Use forward slashes, and list each of {{a,b}} apart."
            )
        sign, glob = "!" * pattern.startswith("!"), pattern.removeprefix("!")
        result.append(sign + (glob[1:] if glob.startswith("./") else glob))
        if prefix != "." and not glob.startswith("/"):
            result.append(f"{sign}/{posixpath.normpath(f'{prefix}/{glob}')}")
    return tuple(result)
