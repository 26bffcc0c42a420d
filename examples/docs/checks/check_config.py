import json
from pathlib import Path

config = json.loads(Path("larder.json").read_text())
assert config == {"source": "/srv/data", "every": "night", "region": "eu-north"}, config
