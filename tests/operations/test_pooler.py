"""A real PgBouncer between an inbox and its database."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.agents import echo
from tests.support.postgres import account, free_port
from turnlane import Inbox, Policy, StoreUnavailable

pytestmark = [pytest.mark.postgres, pytest.mark.pgbouncer]


@pytest.fixture
def pooled(request, cluster):
    database, port = cluster.fresh_url().rpartition("/")[2], free_port()
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    # From 1.21 it can keep prepared statements, unless it is told to keep none.
    knows_statements = b"max_prepared_statements" in Path(program).read_bytes()
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
        config.write(
            f"[databases]\n{database} = host=127.0.0.1 port={cluster.port} user=turnlane\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {request.param}\nserver_round_robin = 1\n"
            + "max_prepared_statements = 0\n"
            * knows_statements
        )
        config.flush()
        os.chmod(config.name, 0o644)
        with subprocess.Popen([program, "--quiet", config.name], cwd="/", **account()) as pooler:
            while pooler.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.02)
            yield f"postgresql://turnlane@127.0.0.1:{port}/{database}"
            pooler.kill()


async def chat(url):
    async with Inbox(url, echo, policy=Policy(window=0)) as inbox:
        for _ in range(10):
            sent = await asyncio.gather(*(inbox.send(f"c{n}", "hi") for n in range(5)))
            replies = await asyncio.gather(*(inbox.wait(message, 30) for message in sent))
    return {message.reply for message in replies}


@pytest.mark.parametrize("pooled", ["session"], indirect=True)
async def test_session_mode_works(pooled):
    assert await chat(pooled) == {"re: hi"}


@pytest.mark.parametrize("pooled", ["transaction"], indirect=True)
async def test_a_transaction_mode_that_loses_prepared_statements_is_named(pooled):
    with pytest.raises(StoreUnavailable, match="PgBouncer in transaction mode"):
        await chat(pooled)
