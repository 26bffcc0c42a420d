"""Pigeon's repository, as a pull request's job would have it: with its SDK built."""

import zipfile
from pathlib import Path

_PRODUCT = Path(__file__).with_name("product")
# What the careless pull request does to the quickstart.
MISTAKE = ('text="Hello', 'body="Hello')


def check_out(folder: Path, *, broken: bool) -> Path:
    """Returns the path of its definitions."""
    for source in _PRODUCT.rglob("*.*"):
        if source.suffix != ".pyc":
            copy, text = folder / source.relative_to(_PRODUCT), source.read_text(encoding="utf-8")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text.replace(*MISTAKE) if broken else text, encoding="utf-8")
    _build_sdk(folder)
    return folder / "firegoat-ci.yml"


def _build_sdk(folder: Path) -> None:
    info = "pigeon_post-1.0.0.dist-info"
    files = {
        "pigeon_post.py": (folder / "sdk/pigeon_post.py").read_text(),
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: pigeon-post\nVersion: 1.0.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    (folder / "dist").mkdir()
    with zipfile.ZipFile(folder / "dist/pigeon_post-1.0.0-py3-none-any.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
