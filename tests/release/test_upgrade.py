"""The first release, installed from git, beside the present code."""

import json
import subprocess
import sys
from collections import Counter

import httpx
import pytest
from uv import find_uv_bin

from tests.release import first_release
from tests.release.test_formats import within
from tests.support.server import DEADLINE_S, ROOT, Server, environment
from turnlane import Inbox, Policy, StoreUnavailable

FIRST_RELEASE = "b160229"
AGENT = ("--agent", "tests.release.first_release:agent")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The environment in which `turnlane` is the first release."""
    target = tmp_path_factory.mktemp("first-release")
    commit = subprocess.check_output(
        ["git", "rev-parse", FIRST_RELEASE], cwd=ROOT, text=True
    ).strip()
    install = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", target, f"git+{ROOT.as_uri()}@{commit}"], check=True)
    return {"PYTHONPATH": f"{target}:{ROOT}"}


def command(*arguments):
    return [sys.executable, first_release.__file__, *arguments]


def run(old, *arguments):
    return subprocess.check_output(
        command(*arguments), env=environment(**old), text=True, timeout=DEADLINE_S
    )


def test_its_client_works_against_the_present_server(old, tmp_path):
    with Server(tmp_path, *AGENT) as server:
        assert run(old, "use_client", server.url) == "Every call worked.\n"


async def test_its_queues_lanes_and_steps_go_on_and_a_damaged_row_troubles_only_its_own(
    old, db, rows
):
    expected = json.loads(run(old, "fill", db))
    rows.garble("conversations", "id = 'damaged'")
    del expected["damaged"]
    async with Inbox(db) as inbox:
        assert within(expected, await first_release.read_all(inbox)) == expected
        await inbox.send("queue", "e", id="e")
        await inbox.move("queue", "c", "a")
    async with Inbox(db, first_release.agent, policy=Policy(window=0)) as inbox:
        assert (await inbox.message("queue", "e", wait=30)).reply == "re: " + "\n\n".join("dcabe")
        await inbox.resume("steps")
        assert (await inbox.message("steps", "m", wait=30)).reply == "20000 from attempt 1"
        for entry in expected["group"]["lanes"].values():
            for queued in entry["queue"]:
                assert (await inbox.message("group", queued["id"], wait=30)).state == "answered"
        assert [(await inbox.message(id, "m")).state for id in ("held", "own")] == ["held"] * 2
        assert [each.conversation for each in (await inbox.overview()).troubles] == ["damaged"]
        await inbox.delete("damaged")
    with pytest.raises(subprocess.CalledProcessError):
        run(old, "fill", db)


@pytest.mark.postgres
async def test_a_deploy_under_load_loses_nothing_and_locks_the_old_processes_out(
    old, cluster, tmp_path
):
    url = cluster.fresh_url()
    (tmp_path / "turnlane.toml").write_text('[policy]\npreset = "unattended"\nwindow = 0')
    flags = (*AGENT, "--lease", "2", "--grace", "0.2")
    with Server(tmp_path, *flags, db=url, env=old) as old_worker:
        sender = subprocess.Popen(
            command("send_until_refused", url),
            env=environment(**old),
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            acknowledged = [sender.stdout.readline().strip() for _ in range(40)]
            with pytest.raises(StoreUnavailable, match="Upgrade the workers first"):
                await Inbox(url).__aenter__()
            assert cluster.sql("SELECT version FROM turnlane.format", url) == "1"

            with Server(tmp_path, *flags, db=url) as new_worker:
                *more, refusal = sender.stdout.read().splitlines()
                assert "newer format" in refusal and sender.wait(DEADLINE_S) == 0
                with pytest.raises(StoreUnavailable, match="newer format"):
                    await old_worker.client().send("late", "late")
                assert httpx.get(f"{old_worker.url}/healthz", trust_env=False).status_code == 503
                assert old_worker.terminate() == 0

                async with new_worker.client() as client:
                    read = Counter()
                    for id in acknowledged + more:
                        message = await client.message(id.partition("-")[0], id, wait=DEADLINE_S)
                        assert id in message.reply.removeprefix("re: ").split()
                    for summary in (await client.conversations()).items:
                        page = await client.transcript(summary.id, limit=1000)
                        read.update(item.id for item in page.items if item.kind == "message")
                assert read == Counter(acknowledged + more)
        finally:
            sender.kill()
            sender.stdout.close()
