from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1


class Record(BaseModel):
    # Deferred, so that a command pays only for the schemas that it uses.
    model_config = ConfigDict(defer_build=True)


def now() -> datetime:
    return datetime.now(UTC)
