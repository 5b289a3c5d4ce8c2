"""What `doctor` reports."""

from typing import Literal

import msgspec


class Finding(msgspec.Struct):
    status: Literal["ok", "warning", "fault"]
    check: str
    message: str
