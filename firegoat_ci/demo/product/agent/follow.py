"""A script in place of an agent: it carries out the code blocks of the page that the task names."""

import html
import re
import subprocess
import sys
import urllib.request

INTERPRETERS = {"bash": ["bash", "-ec"], "python": ["python3", "-c"]}

url = re.search(r"https://\S+", sys.stdin.read())[0]
print(f"Reading {url}", flush=True)
page = urllib.request.urlopen(url).read().decode()
blocks = re.findall(r'<code class="language-(\w+)">(.*?)</code>', page, re.DOTALL)
for number, (language, markup) in enumerate(blocks, 1):
    code = html.unescape(markup).strip()
    print(f"\nStep {number} of {len(blocks)}:\n{code}\n", flush=True)
    done = subprocess.run([*INTERPRETERS[language], code], stderr=subprocess.PIPE, text=True)
    if done.returncode:
        *details, error = done.stderr.strip().splitlines() or ["it printed no error"]
        sys.exit("\n".join([*details, f"Step {number} of the quickstart failed with {error}"]))
