"""Encrypts what the database must not hold in the clear."""

import base64
import hashlib
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken

from firegoat_ci.errors import UsageError
from firegoat_ci.server.database import Database

SECRET_VARIABLE = "FIREGOAT_SERVER_SECRET"
_SHORTEST = 32


class Vault:
    def __init__(self, database: Database, folder: Path, environ: Mapping[str, str]) -> None:
        path = folder / "secret.key"
        with database.transaction():
            proof = database.one("SELECT value FROM facts WHERE name = 'sealed'")
            secret = environ.get(SECRET_VARIABLE, "").strip()
            if secret and len(secret) < _SHORTEST:
                raise UsageError(f"{SECRET_VARIABLE} needs {_SHORTEST} random characters or more.")
            if not (secret or proof or path.exists()):
                with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    print(secrets.token_urlsafe(32), file=file, flush=True)
                    os.fsync(file.fileno())
            if not secret and path.exists():
                secret = path.read_text().strip()
            self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret.encode()).digest()))
            if not proof:
                database.insert("facts", name="sealed", value=self.seal(""))
                return
        try:
            self.open(proof["value"])
        except InvalidToken:
            raise UsageError(
                f"This database was encrypted with another secret. Restore {path}, or set {SECRET_VARIABLE} "
                "as it was."
            ) from None

    def seal(self, text: str) -> bytes:
        return self._fernet.encrypt(text.encode())

    def open(self, sealed: bytes) -> str:
        return self._fernet.decrypt(sealed).decode()
