"""What can go wrong with an ACP agent."""

import re

import acp

_AUTH_REQUIRED, _NOT_FOUND, _INTERNAL = -32000, -32002, -32603
#: Agents differ in the code that they give this.
_NO_SESSION = re.compile(r"session.{0,60}not found|no such session|start a new session", re.I)


class AgentError(Exception):
    """The ACP agent died, broke the protocol or refused a request."""


class Refused(AgentError):
    """The agent answered with an error."""

    def __init__(self, method: str, error: acp.RequestError, advice: str) -> None:
        said = f"{error} ({error.data})" if error.data else str(error)
        self.needs_auth = error.code == _AUTH_REQUIRED
        self.lacks_session = error.code == _NOT_FOUND or bool(_NO_SESSION.search(said))
        #: The request was in order, and something failed on the way, such as the model's provider.
        self.is_internal = error.code == _INTERNAL
        self.words = str(error)
        super().__init__(f"The ACP agent refused {method}: {said}.{advice * self.needs_auth}")
