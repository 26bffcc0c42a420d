"""Prints a tar of this interpreter and the supervisor, complete enough to run in any Linux image.

It stands alone, so that a Python image can run it where the host is not Linux.
"""

import marshal
import os
import re
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

# Run in a bare interpreter, to learn which of the standard library's files the supervisor loads.
_PROBE = """
import sys
sys.path.insert(0, sys.argv[1])
import inside.supervisor, inside.archives, encodings.ascii, encodings.latin_1, warnings, traceback
for name, module in list(sys.modules.items()):
    origin = getattr(module, "__file__", None)
    if origin and name == module.__spec__.name:
        print(name, origin)
"""


def runtime_files() -> dict[str, bytes]:
    probe = [sys.executable, "-I", "-S", "-B", "-c", _PROBE, str(Path(__file__).parent.parent)]
    modules = dict(line.split(" ", 1) for line in subprocess.check_output(probe, text=True).splitlines())
    executable = os.path.realpath(sys.executable)
    binaries = [executable]
    # A `._pth` file makes the interpreter ignore the image's variables and its site-packages.
    files = {"bin/python": Path(executable).read_bytes(), "bin/python._pth": b"../modules\n"}
    for name, origin in modules.items():
        path = Path(origin)
        if path.suffix == ".so":
            files[f"modules/{path.name}"] = path.read_bytes()
            binaries.append(origin)
        else:
            stem = name.replace(".", "/") + ("/__init__" if path.stem == "__init__" else "")
            files[f"modules/{stem}.pyc"] = _compiled(path, name)
    for line in subprocess.check_output(["ldd", *binaries], text=True).splitlines():
        if found := re.fullmatch(r"\s+(?:(\S+) => )?(/.+) \(0x\w+\)", line):
            name = os.path.basename(found[1] or found[2])
            files["bin/loader" if name.startswith("ld-") else f"lib/{name}"] = Path(found[2]).read_bytes()
    return files


def _compiled(source: Path, name: str) -> bytes:
    from importlib.util import MAGIC_NUMBER

    code = compile(source.read_bytes(), name, "exec", dont_inherit=True, optimize=2)
    return MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


if __name__ == "__main__":
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        for file_name, content in runtime_files().items():
            member = tarfile.TarInfo(file_name)
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, BytesIO(content))
