"""Tools as a source offers them."""

import asyncio

from tests.adapters.script import until
from turnlane import Policy
from turnlane.core.types import Tool
from turnlane.inbox.port import CoreDoor


class Source(CoreDoor):
    """A door that only offers tools."""

    name, policy = "source", Policy("attended")

    def __init__(self, *tools):
        self._tools = list(tools)

    def tools(self, conversation):
        return self._tools

    async def render(self, request):
        raise AssertionError("It has no events.")

    async def run(self, port):
        self.running = True
        await asyncio.Event().wait()

    async def deliver(self, outgoing, destination):
        raise AssertionError("Nothing came from this door.")

    async def serving(self, serve, agent):
        inbox = await serve(agent, doors=[self])

        async def running():
            return hasattr(self, "running")

        await until(running)
        return inbox


SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


def offered(source, name, error=None):
    async def call(arguments):
        if error:
            raise error
        return f"{source} {name} {arguments['path']}"

    return Tool(name, "Offered.", SCHEMA, source, call)
