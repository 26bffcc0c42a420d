"""Things that we did not write: a package from PyPI with its README, and our own built wheel."""

import json
import subprocess
import sys
import zipfile

from projects import rollouts, scripted
from support import ROOT, firegoat

FOLLOW = r"""python3 - <<'END'
import re, subprocess, urllib.request
readme = urllib.request.urlopen("https://docs.tomli.test/README.md").read().decode()
for language, code in re.findall(r"```(bash|python)\n(.*?)```", readme, re.S)[:2]:
    subprocess.run(["python3" if language == "python" else "bash", "-c", code], check=True)
open("followed", "w")
END"""


def test_a_real_readme_passes_until_one_call_in_it_is_broken(project, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    fetch = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", downloads, "tomli-w"]
    subprocess.run(fetch, check=True)
    with zipfile.ZipFile(next(downloads.glob("*.whl"))) as wheel:
        readme = wheel.read(next(name for name in wheel.namelist() if name.endswith("METADATA"))).decode()
    prompt = scripted(FOLLOW, "test -e followed", prompt="Follow https://docs.tomli.test/README.md")
    project.define({"readme": prompt}, **{"url-map": {"docs.tomli.test": {"directory": "site"}}})

    project.write("site/README.md", readme)
    assert "Successfully installed tomli" in project.file_of(rollouts(project.run())[0], "trace.json")

    project.write("site/README.md", readme.replace("tomli_w.dumps(", "tomli_w.to_text("))
    assert "has no attribute 'to_text'" in project.file_of(
        rollouts(project.run(exit_code=1))[0], "trace.json"
    )


def test_the_demo_works_from_a_built_wheel(tmp_path, quick_backend_name):
    uv = [sys.executable, "-m", "uv", "-q"]
    subprocess.run([*uv, "build", "--wheel", "-o", tmp_path, ROOT], check=True)
    site = tmp_path / "site"
    subprocess.run(
        [*uv, "pip", "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    done = firegoat("demo", "--sandbox", quick_backend_name, cwd=tmp_path, env={"PYTHONPATH": str(site)})
    assert done.returncode == 0, done.stderr
    assert "agent is a script" in done.stdout
    good, broken = (
        json.loads(path.read_text())
        for path in sorted(tmp_path.glob("firegoat-results/*/run.json"), key=lambda p: p.stat().st_mtime)
    )
    assert (good["verdict"], broken["verdict"]) == ("passed", "failed")
    assert "Step 2 of the quickstart failed" in broken["lanes"][0]["reason"]
