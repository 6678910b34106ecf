"""`/metrics`, and the server's log."""

import asyncio
import json
from collections import Counter

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.agents import echo
from tests.support.server import Server
from turnlane import Policy, RetryLater, Turn
from turnlane.doors.http.app import standalone

AT_ONCE = Policy("unattended", window=0)


async def scrape(inbox) -> dict[str, float]:
    transport = httpx.ASGITransport(standalone(inbox, None))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
        page = (await http.get("/metrics")).raise_for_status().text
    return {
        " ".join([sample.name.removeprefix("turnlane_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }


def depths(samples: dict[str, float]) -> dict[str, float]:
    return {k.split()[1]: v for k, v in samples.items() if k.startswith("queue_depth") and v}


async def test_queue_depths_agree_with_what_each_entry_says_it_waits_for(rig, agent):
    inbox = await rig.open(agent, "attended", concurrency=1)
    await inbox.send("retrying", "first")
    await (await agent.next()).end(RetryLater(500))
    await inbox.set_policy("windowed", window=500, max_wait=500)
    names = ["running", "retrying", "windowed", "no slot", "stopped", "hurried"]
    for name in names:
        for id in "abc":
            await inbox.send(name, "text", id=id)
    await inbox.stop("stopped")
    await inbox.send_now("hurried", "b")
    await inbox.push("stopped", "files", "e1", "changed", wake=False)
    await inbox.push("no slot", "files", "e2", "changed")
    await asyncio.sleep(30)

    samples = await scrape(inbox)

    queues = [(await inbox.status(name)).lanes["main"].queue for name in names]
    assert depths(samples) == Counter(entry.waiting_for for queue in queues for entry in queue)
    assert depths(samples).keys() == {"turn", "retry", "window", "slot", "person", "wake"}
    assert 30 <= samples["oldest_due_lane_seconds"] < 31
    assert (samples["live_attempts"], samples["workers"]) == (1, 1)


async def test_a_backlog_of_many_lanes_is_counted_whole_with_no_label_for_each(rig):
    inbox = await rig.open(None, AT_ONCE)
    names = (await scrape(inbox)).keys()
    await asyncio.gather(*(inbox.send(f"c{n}", "hi") for n in range(1100)))
    samples = await scrape(inbox)
    assert depths(samples) == {"slot": 1100}
    assert samples.keys() == names


async def test_turns_are_counted_by_outcome_and_the_outbox_by_its_oldest_row(rig):
    async def stuck(outgoing):
        raise RetryLater(3600)

    async def moody(turn):
        return await echo(turn) if turn.text == "good" else 1 / 0

    inbox = await rig.open(moody, Policy("unattended", window=0, max_attempts=2), deliver=stuck)
    await inbox.send("a", "good")
    await inbox.send("b", "bad")
    await asyncio.sleep(20)

    samples = await scrape(inbox)

    outcomes = ("completed", "retrying", "failed", "interrupted")
    assert [samples[f"turns_total {outcome}"] for outcome in outcomes] == [1, 1, 1, 0]
    assert samples["outbox_pending"] == 2
    assert 20 <= samples["outbox_lag_seconds"] < 21
    assert samples["commit_seconds_count"] == samples["commit_seconds_bucket +Inf"] > 4


async def test_metrics_still_answer_while_the_store_is_down(rig):
    inbox = await rig.open(echo, AT_ONCE)
    rig.faults.gone = True
    await asyncio.gather(inbox.send("c", "hi"), return_exceptions=True)
    samples = await scrape(inbox)
    assert samples["store_up"] == 0
    assert samples["commit_failures_total"] >= 1
    assert "workers" not in samples


async def quoting(turn: Turn) -> str:
    raise ValueError(f"Cannot parse {turn.text}")


async def test_the_log_is_json_with_ids_and_no_message_text(tmp_path):
    with Server(tmp_path, "--agent", "tests.operations.test_metrics:quoting") as server:
        async with server.client() as client:
            await client.wait(await client.send("chat-1", "my private words"), 60)
        server.terminate()
    (record,) = [json.loads(line) for line in server.log.splitlines() if "serving at" not in line]
    assert (record["level"], record["error"]) == ("warning", "ValueError")
    assert (record["conversation"], record["turn"]) == ("chat-1", "t1")
    assert record["stack"][-1].endswith("in quoting")
    assert "private" not in server.log
