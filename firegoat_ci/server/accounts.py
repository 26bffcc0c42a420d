"""Organisations, their keys and the dashboard's sessions. Only hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import timedelta
from sqlite3 import Row

from firegoat_ci.records.base import now
from firegoat_ci.server.database import Database, new_id, stamp

FIRST_ORG = 1
FIRST_ORG_NAME = "default"
SESSION_LIFE = timedelta(days=7)


@dataclass(frozen=True)
class Key:
    id: str
    org: int
    name: str


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def create_key(database: Database, org: str, name: str, token: str | None = None) -> tuple[str, str]:
    """Its id and the key itself. A new organisation is made with its first key."""
    key_id, token = new_id("key"), token or f"fgci_{secrets.token_urlsafe(32)}"
    with database.transaction():
        # The first is always the same one, since it gets the prompts of the operator's file.
        database.run("INSERT OR IGNORE INTO orgs (id, name) VALUES (?, ?)", FIRST_ORG, FIRST_ORG_NAME)
        database.run("INSERT OR IGNORE INTO orgs (name) VALUES (?)", org)
        number = database.value("SELECT id FROM orgs WHERE name = ?", org)
        database.insert("keys", id=key_id, org=number, name=name, hash=_hash(token), created_at=stamp())
    return key_id, token


def list_keys(database: Database) -> list[Row]:
    return database.all(
        "SELECT keys.id, orgs.name AS organization, keys.name, created_at AS createdAt,"
        " revoked_at AS revokedAt FROM keys JOIN orgs ON orgs.id = org ORDER BY keys.rowid"
    )


def revoke_key(database: Database, key_id: str) -> bool:
    return bool(
        database.run("UPDATE keys SET revoked_at = coalesce(revoked_at, ?) WHERE id = ?", stamp(), key_id)
    )


def key_of(database: Database, token: str) -> Key | None:
    row = database.one("SELECT id, org, name FROM keys WHERE hash = ? AND revoked_at IS NULL", _hash(token))
    return Key(*row) if row else None


def open_session(database: Database, key: Key) -> str:
    token = secrets.token_urlsafe(32)
    database.run("DELETE FROM sessions WHERE expires_at < ?", stamp())
    database.insert("sessions", hash=_hash(token), key=key.id, expires_at=(now() + SESSION_LIFE).isoformat())
    return token


def key_of_session(database: Database, token: str) -> Key | None:
    row = database.one(
        "SELECT id, org, name FROM sessions JOIN keys ON id = key"
        " WHERE sessions.hash = ? AND expires_at > ? AND revoked_at IS NULL",
        _hash(token),
        stamp(),
    )
    return Key(*row) if row else None


def close_session(database: Database, token: str) -> None:
    database.run("DELETE FROM sessions WHERE hash = ?", _hash(token))


def csrf_token(session: str) -> str:
    return _hash(f"csrf {session}").hex()
