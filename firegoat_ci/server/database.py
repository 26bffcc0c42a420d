"""SQLite, with a connection a thread. In its write-ahead mode a reader never waits for a writer."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Row

from filelock import FileLock

from firegoat_ci.errors import FiregoatError
from firegoat_ci.records.base import now

SCHEMA_VERSION = 1


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"


def stamp() -> str:
    return now().isoformat(timespec="milliseconds")


class Database:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "server.db"
        self._local = threading.local()
        try:
            if not folder.exists():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (folder / ".gitignore").write_text("*\n")
            with FileLock(folder / "schema.lock"):
                self._prepare()
        except (OSError, sqlite3.Error) as error:
            raise FiregoatError(f"Cannot open {self._path}: {error}. --data names another folder.") from error

    def _prepare(self) -> None:
        self._path.touch(0o600)
        version = self.value("PRAGMA user_version")
        if version > SCHEMA_VERSION:
            raise FiregoatError(f"{self._path} is from a newer Firegoat CI. Upgrade to open it.")
        self.run("PRAGMA journal_mode = WAL")
        if not version:
            schema = Path(__file__).with_name("schema.sql").read_text()
            self._connection.executescript(f"BEGIN; {schema} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;")

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = sqlite3.connect(self._path, timeout=60, isolation_level=None)
            self._local.connection.row_factory = Row
        connection: sqlite3.Connection = self._local.connection
        return connection

    def all(self, query: str, *values: object) -> list[Row]:
        return self._connection.execute(query, values).fetchall()

    def one(self, query: str, *values: object) -> Row | None:
        return next(iter(self.all(query, *values)), None)

    def value(self, query: str, *values: object) -> int:
        return int(self.all(query, *values)[0][0])

    def run(self, statement: str, *values: object) -> int:
        """How many rows it changed."""
        return self._connection.execute(statement, values).rowcount

    def insert(self, table: str, **row: object) -> None:
        self.run(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values()
        )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it or none, with no other writer in between. One within another is part of it."""
        self.run("SAVEPOINT part" if (inner := self._connection.in_transaction) else "BEGIN IMMEDIATE")
        try:
            yield
            self.run("RELEASE part" if inner else "COMMIT")
        except BaseException:
            if self._connection.in_transaction:
                self.run("ROLLBACK TO part" if inner else "ROLLBACK")
                if inner:
                    self.run("RELEASE part")
            raise
