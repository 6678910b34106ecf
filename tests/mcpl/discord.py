"""Gives the loopback server the habits of discord-mcpl 0.1.4."""

import itertools
from typing import Any

from tests.mcpl.server import Server, channel

LEAVES = ["register", "lifecycle", "publish", "incoming", "streaming", "acknowledge", "typing"]
GENERAL, DEV, DM = "201", "202", "301"


def mcpl_id(id: str) -> str:
    return f"discord:{'dm' if id == DM else '100'}:{id}"


class Discord:
    """A guild with two channels, and one person's direct messages."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._known: dict[str, dict] = {}
        self._open: set[str] = set()
        self._ticks = itertools.count()
        uses = ["tools", "pushEvents", *(f"channels.{leaf}" for leaf in LEAVES)]
        sets = [{"name": "discord.messaging", "uses": uses}]
        server.manifest.update(version="0.4", featureSets=sets)
        server.handlers |= {"channels/open": self._opens, "channels/close": self._closes}
        del server.handlers["ping"], server.handlers["push/render"]

    def forget(self) -> None:
        """As at a start: it knows the guild's channels, and a private one once that is used."""
        self._known = {mcpl_id(id): _descriptor(id) for id in (GENERAL, DEV)}
        self._open.clear()

    async def register(self) -> None:
        await self.server.request("channels/register", {"channels": [*self._known.values()]})

    async def say(self, where: str, id: str, text: str, mention: bool = False) -> None:
        """An open channel's messages are incoming. A closed one's are pushed if addressed."""
        name = mcpl_id(where)
        if name not in self._known:
            self._known[name] = _descriptor(where)
            await self.server.send(method="channels/changed", params={"added": [self._known[name]]})
        tags = ["chat:dm"] if where == DM else ["chat:mention"] if mention else ["chat:ambient"]
        if name in self._open:
            await self.server.say(text, id, name, tags=tags)
        elif tags != ["chat:ambient"]:
            await self._push(f"msg_{id}", text, where, tags, mcplChannelId=name, messageId=id)

    async def edit(self, where: str, id: str, text: str) -> None:
        await self._push(f"edit_{id}", text, where)

    async def delete(self, where: str, id: str) -> None:
        await self._push(f"delete_{id}", "deleted", where)

    async def react(self, where: str, id: str, own: bool = False) -> None:
        await self._push(f"reaction_{id}", "reacted", where, ["chat:reaction"], onOwnMessage=own)

    async def catch_up(self, where: str, newest: str, text: str, mention: bool = False) -> None:
        said = {"isDM": where == DM, "isMention": mention or where == DM}
        await self._push(f"missed_{where}_{newest}", text, where, **said)

    async def _push(self, id: str, text: str, where: str, tags: Any = None, **origin: Any) -> None:
        await self.server.push(
            text,
            featureSet="discord.messaging",
            eventId=f"discord_{id}",
            timestamp=f"2026-03-02T09:30:00.{next(self._ticks):03}Z",
            origin={"source": "discord", "channelId": where} | origin,
            **{"tags": tags} if tags else {},
        )

    def _opens(self, params: dict) -> dict:
        """For a channel that it does not know, it opens its first."""
        opened = self._known.get(params["channelId"], self._known[mcpl_id(GENERAL)])
        self._open.add(opened["id"])
        return {"channel": opened}

    def _closes(self, params: dict) -> dict:
        self._open.discard(params["channelId"])
        return {"closed": params["channelId"] in self._known}


def _descriptor(id: str) -> dict:
    return channel(
        mcpl_id(id),
        type="discord",
        address={"guildId": "dm" if id == DM else "100", "channelId": id},
        metadata={"channelType": "dm" if id == DM else "text"},
        initiallyOpen=False,
    )
