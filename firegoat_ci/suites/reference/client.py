"""A client of the suite's products, written from their docs with the standard library alone."""

import base64
import json
import os
import re
import time
import uuid
from email.message import Message
from http.client import HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

Item = dict[str, Any]


class Refused(Exception):
    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"{status} {body.decode()}")
        self.status = status


class Client:
    """Takes and gives records in the words `owner`, `title`, `amount`, `day`, `open` and `closed`."""

    def __init__(self, api: dict[str, Any]) -> None:
        self.api = api
        self.key = os.environ.get(f"{api['product'].upper()}_API_KEY", "").strip()
        self.owners, self.items = f"/v2/{api['owner']}s", f"/v2/{api['item']}s"
        self._connection = HTTPSConnection(f"api.{api['product'].lower()}.test")
        self._login: dict[str, str] = {}

    def use_key(self, key: str) -> None:
        self.key, self._login = key, {}

    def call(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> tuple[Any, Message]:
        if self.api["auth"] == "query" and "api_key=" not in path:
            path += f"{'&' if '?' in path else '?'}api_key={self.key}"
        tries = 0
        while True:
            try:
                return self._send(method, path, body, self._credentials() | (headers or {}))
            except Refused as refusal:
                tries += 1
                if tries > 5 or not (refusal.status in (429, 503) or (refusal.status == 401 and self._login)):
                    raise
                if refusal.status == 401:
                    self._login = {}

    def _send(self, method: str, path: str, body: Any, headers: dict[str, str]) -> tuple[Any, Message]:
        content = None if body is None else json.dumps(body)
        self._connection.request(method, path, content, {"Content-Type": "application/json", **headers})
        reply = self._connection.getresponse()
        data = reply.read()
        if reply.status >= 400:
            time.sleep(int(reply.headers.get("Retry-After", 0)))
            raise Refused(reply.status, data)
        return json.loads(data or "null"), reply.headers

    def _credentials(self) -> dict[str, str]:
        auth = self.api["auth"]
        if auth == "oauth" and not self._login:
            grant = {"grant_type": "client_credentials", "client_secret": self.key}
            self._login = {
                "Authorization": f"Bearer {self._send('POST', '/oauth/token', grant, {})[0]['access_token']}"
            }
        if auth == "cookie" and not self._login:
            self._login = {
                "Cookie": self._send("POST", "/login", {"api_key": self.key}, {})[1]["Set-Cookie"].split(";")[
                    0
                ]
            }
        return {
            "bearer": {"Authorization": f"Bearer {self.key}"},
            "basic": {"Authorization": f"Basic {base64.b64encode(f'{self.key}:'.encode()).decode()}"},
            "header": {"X-Api-Key": self.key},
        }.get(auth, self._login)

    def spoken(self, record: Item) -> Item:
        return {self.api["words"].get(name, name): value for name, value in record.items()}

    def heard(self, record: Item) -> Item:
        words = {theirs: ours for ours, theirs in self.api["words"].items()}
        return {
            words.get(name, name): words[value] if name == "status" else value
            for name, value in record.items()
        }

    def all(self, path: str, **filters: Any) -> list[Item]:
        old = path.startswith("/v1")
        style, query = "offset" if old else self.api["paging"], self.spoken(filters)
        found: list[Item] = []
        while True:
            page, headers = self.call("GET", f"{path}?{urlencode(query)}")
            found += page if style == "link" else page["results" if old else "data"]
            if style == "cursor" and page["has_more"]:
                query["cursor"] = page["next_cursor"]
            elif style == "page" and page["page"] < page["total_pages"]:
                query["page"] = page["page"] + 1
            elif style == "offset" and len(found) < page["total"]:
                query["offset"] = len(found)
            elif style == "link" and (
                link := re.search(r'page=(\d+)[^>]*>; rel="next"', headers.get("Link", ""))
            ):
                query["page"] = link[1]
            else:
                return found if old else [self.heard(record) for record in found]

    def fetch(self, url: str) -> Any:
        return self.call("GET", urlsplit(url).path)[0]

    def create(self, path: str, record: Item) -> Item:
        headers = {self.api["idempotency"]: str(uuid.uuid4())} if self.api["idempotency"] else {}
        while True:
            try:
                return self.heard(self.call("POST", path, self.spoken(record), headers)[0])
            except Refused as refusal:
                if refusal.status != 502:
                    raise
                if not headers and (made := self.all(path, title=record["title"])):
                    return made[0]

    def update(self, path: str, id: Any, **changes: Any) -> None:
        """The changes are final values, so sending them twice does no harm."""
        while True:
            current, headers = self.call("GET", f"{path}/{id}")
            body = (current if self.api["update"] == "put" else {}) | self.spoken(changes)
            condition = {"If-Match": headers["ETag"]} if self.api["versioned"] else {}
            try:
                self.call(self.api["update"].upper(), f"{path}/{id}", body, condition)
                return
            except Refused as refusal:
                if refusal.status != 502:
                    raise

    def delete(self, path: str, records: list[Item]) -> None:
        for record in records:
            self.call("DELETE", f"{path}/{record['id']}")

    def close(self, item: Item) -> None:
        self.call("POST", f"{self.items}/{item['id']}/{self.api['close']}")
