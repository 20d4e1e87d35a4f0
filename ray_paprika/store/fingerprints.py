"""Short hashes that name stored work. Format 1 was named by them too, so they must not change."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel


def plain(item: Any) -> Any:
    """Settings and stages as JSON values."""
    return item.model_dump(mode="json") if isinstance(item, BaseModel) else item.fingerprint


def fingerprint(value: Any) -> str:
    """A hash of JSON values, settings and stages."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()[:16]
