"""The secrets in links and in calls to the API, of which a site keeps only a digest."""

import hashlib
import secrets


def new_token() -> str:
    return secrets.token_urlsafe(24)


def token_digest(token: str) -> str:
    """A token is random, so needs no slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
