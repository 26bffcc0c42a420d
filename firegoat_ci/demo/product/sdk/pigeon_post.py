"""The Pigeon SDK."""

import json
import os
import urllib.request


class Pigeon:
    def __init__(self, token=None):
        self.token = token or os.environ["PIGEON_TOKEN"]

    def send(self, to, text):
        request = urllib.request.Request(
            "https://api.pigeon.example/v1/messages",
            data=json.dumps({"to": to, "text": text}).encode(),
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request) as response:
            return json.load(response)
