"""What the three wire formats share."""

import base64
import json

OUTPUT_TOKENS = 7


class BadRequest(Exception):
    """A request that the provider's documentation does not allow."""


def require(condition, otherwise):
    if not condition:
        raise BadRequest(otherwise)


def require_object(arguments):
    """Servers that put a call through a chat template, such as llama.cpp and vLLM, parse it."""
    try:
        require(isinstance(json.loads(arguments), dict), "Arguments that are no object.")
    except ValueError:
        raise BadRequest("Arguments that are not JSON.") from None


def image_at(url):
    return "image", base64.b64decode(url.partition(",")[2])


def text_of(content):
    """A content that is a string, or a list of blocks."""
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)
