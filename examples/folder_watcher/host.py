"""Prints what an agent would read while you edit the files in a folder: `host.py FOLDER`."""

import asyncio
import contextlib
import sys
from pathlib import Path

from turnlane import Inbox, Turn
from turnlane.doors.mcpl import Mcpl


async def agent(turn: Turn) -> None:
    print(f"--- the agent reads ---\n{turn.text}", flush=True)


async def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    server = Path(__file__).with_name("server.py")
    source = Mcpl("folder", command=[sys.executable, server, folder], conversation="notes")
    async with Inbox("folder.db", agent, doors=[source]) as inbox:
        while (await inbox.overview()).doors[0].state != "connected":
            await asyncio.sleep(0.1)
        print(f"Watching {folder}. Save a file there. Ctrl-C ends this.", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(Path(sys.argv[1] if len(sys.argv) > 1 else "notes")))
