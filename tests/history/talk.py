"""A conversation, "c", that a test takes through whole turns."""

from tests.support.story import say
from turnlane import Policy, Reply

AT_ONCE = Policy("attended", window=0, when_busy="queue")


class Talk:
    def __init__(self, rig, agent):
        self.rig, self.agent = rig, agent

    async def open(self, policy=AT_ONCE):
        self.inbox = await self.rig.open(self.agent, policy)
        return self

    async def begin(self, text, **options):
        """The attempt that a message starts."""
        await say(self.inbox, text, **options)
        return await self.agent.next()

    async def turns(self, *texts, data=None, **options):
        """A turn for each text, whose reply is that text in capitals."""
        for text in texts:
            await (await self.begin(text, **options)).end(Reply(text.upper(), data=data))

    async def look(self, *arguments, **options):
        """The history of a further turn, which a rewind then takes back."""
        await self.inbox.send("c", "look")
        attempt = await self.agent.next()
        items = await attempt.do(lambda turn: turn.history(*arguments, **options))
        await attempt.end(None)
        await self.inbox.rewind("c", attempt.turn.id)
        return items

    async def history(self, *arguments, **options):
        return [item.text for item in await self.look(*arguments, **options)]

    async def item(self, text):
        """The newest item with that text."""
        items = (await self.inbox.transcript("c", limit=1000)).items
        return next(item for item in reversed(items) if item.text == text)

    async def position(self, text):
        return (await self.item(text)).position

    async def compact(self, summary, through):
        return await self.inbox.compact("c", summary, await self.position(through))

    async def rewind(self, text, /, **options):
        """Rewind the turn that has that text."""
        return await self.inbox.rewind("c", (await self.item(text)).turn, **options)
