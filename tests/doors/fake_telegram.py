"""The fake Bot API, in the words of the contract."""

import contextlib
import re

from tests.telegram.fake import ANN, BOB, GROUP, TOKEN, FakeTelegram
from turnlane.doors.telegram import Telegram
from turnlane.testing.doors import Sent

USERS = {"ann": ANN, "bob": BOB}
CHATS = {ANN["id"]: "ann", BOB["id"]: "bob", GROUP["id"]: "group"}


class TelegramPlatform:
    @contextlib.asynccontextmanager
    async def serving(self):
        async with FakeTelegram().serving() as self.api:
            yield self

    def door(self, policy, allow):
        ids = [USERS[name]["id"] for name in allow] if allow else "everyone"
        return Telegram(ids, api_url=self.api.url, token=TOKEN, policy=policy)

    @property
    def sent(self):
        return [_seen(sent) for sent in self.api.sent]

    async def write(self, text, *, user="ann", to="bot", file=None):
        text, chat = f"@LaneBot {text}" if to == "bot in group" else text, to != "bot" and GROUP
        if file is None:
            return self.api.write(text, USERS[user], chat)
        return self.api.write(None, USERS[user], chat, caption=text, document=self.api.file(file))

    async def repeat(self):
        await self.api.confirmed()
        self.api.deliver_again()

    async def edit(self, message, text):
        self.api.edit(message, text=text)

    async def press(self, label, *, user):
        self.api.press(self.api.sent[-1], label, USERS[user])

    def shows_working(self):
        """A message of the bot's ends it."""
        shown = [method for method, _ in self.api.calls if method.startswith("send")]
        return shown[-1:] == ["sendChatAction"]


def _seen(sent):
    text, rows = sent.get("text", ""), sent.get("reply_markup", {}).get("inline_keyboard", ())
    code = {entity["offset"] for entity in sent.get("entities", ()) if entity["type"] == "code"}
    pings = any(found.start() not in code for found in re.finditer(r"@\w{4,}", text))
    file = sent["document"][1] if "document" in sent else None
    return Sent(CHATS[sent["chat_id"]], text, [row[0]["text"] for row in rows], file, pings)
