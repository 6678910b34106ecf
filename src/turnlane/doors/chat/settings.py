"""Checks the settings that every chat door has. No error shows a token."""

import re
from contextlib import suppress

import httpx

from turnlane.core.errors import Invalid
from turnlane.environment import secret


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
        raise Invalid(f"A door's `name` is up to 64 letters, digits, - and _, not {name!r:.80}.")
    return name


def checked_allow(title: str, allow: object, pattern: str) -> frozenset[str] | None:
    """`None` is everyone."""
    if allow in ("everyone", ["everyone"]):
        return None
    if isinstance(allow, list | tuple | set | frozenset) and allow:
        ids = frozenset(str(id) for id in allow)
        if all(type(id) in (int, str) and re.fullmatch(pattern, str(id)) for id in allow):
            return ids
    raise Invalid(
        f"{title}'s `allow` must say who may reach the agent: a list of user or chat ids, which "
        f'are not names, or "everyone". It is {"missing" if allow is None else repr(allow)[:60]}.'
    )


def checked_url(title: str, url: object) -> str:
    with suppress(httpx.InvalidURL):
        if isinstance(url, str) and re.fullmatch(r"https?://[^\s?#]+", url):
            parsed = httpx.URL(url)
            if parsed.host and (parsed.port or 0) < 2**16:
                return url.rstrip("/")
    # The value is not shown, since people paste the URL with the token in it.
    raise Invalid(f"{title}'s `api_url` must be an http(s) URL, such as http://127.0.0.1:8081.")


def checked_token(door: str, token: object, variable: str, example: str) -> str:
    """With no `token`, that in the variable with the door's name after it, or else in the plain."""
    if token is None:
        token = secret(f"{variable}_{door.upper().replace('-', '_')}") or secret(variable)
    if token is None or token == "":
        raise Invalid(f"The door {door!r} needs its token in {variable}.")
    if not isinstance(token, str) or not re.fullmatch(r"[\w:.-]+", token.strip(), re.ASCII):
        raise Invalid(f"{variable} is not a token, which looks like {example}.")
    return token.strip()
