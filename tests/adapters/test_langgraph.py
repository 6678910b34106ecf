"""What is particular to LangGraph: graphs built by hand, middleware and interrupts."""

import threading

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel

from tests.adapters.on_langgraph import model
from tests.adapters.script import Refuse, Script, Use, chat, lane, question, settled, until
from tests.adapters.source import Source, offered
from turnlane import Invalid
from turnlane.agents.langgraph import SourceTools, adapt, source_tools

OUTAGE = Refuse(503, retry_after=0.01)


def by_hand(script, *tools, **options):
    async def think(state):
        bound = model(script).bind_tools([*tools, *source_tools()])
        return {"messages": [await bound.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(think, **options)
    builder.add_node("tools", ToolNode(tools, awrap_tool_call=SourceTools().awrap_tool_call))
    builder.add_edge(START, "think").add_edge("tools", "think")
    return builder.add_conditional_edges("think", tools_condition)


@pytest.mark.parametrize("shape", ["by hand", "create_agent", "subgraph"])
async def test_a_graph_needs_no_change_to_fold_and_replay(serve, shape):
    looks = []

    @tool
    async def look(at: str) -> str:
        """Look."""
        looks.append(at)
        if at == "a":
            await inbox.send("c", "more")
        return at

    script = Script([Use("look", at, {"at": at}) for at in "ab"], OUTAGE, "done", "again")
    graph = by_hand(script, look).compile(checkpointer=InMemorySaver())
    if shape != "by hand":
        graph = create_agent(model(script), [look])
    if shape == "subgraph":
        graph = (
            StateGraph(MessagesState).add_node("inner", graph).add_edge(START, "inner").compile()
        )
    inbox = await serve(adapt(graph))
    assert await chat(inbox, "go") == "done"
    assert sorted(looks) == ["a", "b"]
    assert script.requests[2].lines[-3:] == [("result", "a"), ("result", "b"), ("user", "more")]
    await chat(inbox, "next")
    assert script.requests[3].of("user") == ["go", "more", "next"]


@pytest.mark.parametrize("shape", ["by hand", "create_agent"])
async def test_each_interrupt_in_a_tool_gets_its_own_answer(serve, shape):
    @tool
    def paint(thing: str) -> str:
        """Paint."""
        return f"{thing} {interrupt({'question': thing, 'options': ['red', 'blue']})}"

    uses = [Use("paint", thing, {"thing": thing}) for thing in ("door", "wall")]
    script = Script(uses, OUTAGE, "done")
    graph = by_hand(script, paint).compile()
    inbox = await serve(
        adapt(graph if shape == "by hand" else create_agent(model(script), [paint]))
    )
    message = await inbox.send("c", "paint")
    for _ in uses:
        asked = await question(inbox)
        await inbox.answer("c", asked.id, {"door": "red", "wall": "blue"}[asked.text])
    await settled(inbox, message)
    assert script.requests[2].of("result") == ["door red", "wall blue"]


async def test_an_interrupt_in_any_node_is_a_question_asked_once(serve):
    def greet(state):
        return {"messages": [("user", f"I am {interrupt('Your name?')}.")]}

    script = Script(OUTAGE, "Hello.")
    builder = StateGraph(MessagesState).add_node(greet).add_edge(START, "greet")
    builder.add_node("agent", create_agent(model(script))).add_edge("greet", "agent")
    inbox = await serve(adapt(builder.compile(), model_nodes=[]))
    message = await inbox.send("c", "hi")
    asked = await question(inbox)
    assert (asked.text, asked.options) == ("Your name?", None)
    await inbox.answer("c", asked.id, "Ann")
    assert (await settled(inbox, message)).reply == "Hello."
    assert script.requests[1].of("user") == ["hi", "I am Ann."]


async def test_approval_one_call_at_a_time_is_a_question(serve):
    @tool
    async def refund() -> str:
        """Refund."""
        return "refunded"

    script = Script(Use("refund", "r1"), "done")
    review = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode="per_call")
    inbox = await serve(adapt(create_agent(model(script), [refund], middleware=[review])))
    message = await inbox.send("c", "refund")
    await inbox.answer("c", (await question(inbox)).id, "approve")
    await settled(inbox, message)
    assert script.requests[1].of("result") == ["refunded"]


async def test_middleware_sees_a_folded_message_before_the_model_does(serve):
    @tool
    async def wait() -> str:
        """Wait."""
        await inbox.send("c", "I am ann@example.com")
        return "waited"

    script = Script(Use("wait", "w1"), "done")
    graph = create_agent(model(script), [wait], middleware=[PIIMiddleware("email")])
    inbox = await serve(adapt(graph))
    await chat(inbox, "go")
    assert script.requests[1].of("user") == ["go", "I am [REDACTED_EMAIL]"]


async def test_a_tools_update_of_the_state_is_replayed(serve):
    class Cart(AgentState):
        item: str

    @tool
    async def put(runtime: ToolRuntime) -> Command:
        """Put."""
        told = ToolMessage("put", tool_call_id=runtime.tool_call_id)
        return Command(update={"item": runtime.config["configurable"]["item"], "messages": [told]})

    @tool
    async def get(runtime: ToolRuntime) -> str:
        """Get."""
        return runtime.state["item"]

    script = Script(Use("put", "p1"), OUTAGE, Use("get", "g1"), "done")
    graph = create_agent(model(script), [put, get], state_schema=Cart)
    agent = adapt(graph, config=lambda turn: {"configurable": {"item": f"pear {turn.attempt}"}})
    await chat(await serve(agent), "go")
    assert script.requests[3].of("result") == ["put", "pear 1"]


async def test_a_model_node_that_is_not_async_streams(serve):
    seen = threading.Event()

    def think(state):
        said = GenericFakeChatModel(messages=iter(["one two"])).invoke(state["messages"])
        seen.wait(60)
        return {"messages": [said]}

    graph = StateGraph(MessagesState).add_node(think).add_edge(START, "think").compile()
    inbox = await serve(adapt(graph))
    message = await inbox.send("c", "count")

    async def shown():
        turn = (await lane(inbox)).turn
        return turn and turn.partial == "one two"

    await until(shown)
    seen.set()
    assert (await settled(inbox, message)).reply == "one two"


async def test_a_node_that_the_graph_retries_keeps_what_was_folded(serve):
    @tool
    async def wait() -> str:
        """Wait."""
        await inbox.send("c", "more")
        return "waited"

    script = Script(Use("wait", "w1"), OUTAGE, "done")
    retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
    inbox = await serve(adapt(by_hand(script, wait, retry_policy=retry).compile()))
    assert await chat(inbox, "go") == "done"
    assert (script.requests[2].of("user"), (await lane(inbox)).turn.attempt) == (["go", "more"], 1)


async def test_a_graph_built_by_hand_can_take_the_sources_tools(serve):
    script = Script(Use("read", "r1", {"path": "x"}), "done")
    agent = adapt(by_hand(script).compile())
    await chat(await Source(offered("a", "read")).serving(serve, agent), "go")
    assert script.requests[1].of("result") == ["a read x"]


class City(BaseModel):
    name: str


async def test_structured_output_is_the_reply_as_json(serve):
    script = Script(Use("City", "c1", {"name": "Oslo"}), Use("City", "c2", {"name": "Rome"}))
    inbox = await serve(adapt(create_agent(model(script), response_format=City)))
    assert [await chat(inbox, "Where?") for _ in "12"] == ['{"name":"Oslo"}', '{"name":"Rome"}']
    assert len(script.requests[1].of("result")) == 1


def test_a_graph_that_cannot_be_replayed_safely_is_refused():
    builder = by_hand(Script())
    with pytest.raises(Invalid, match="compiled graph"):
        adapt(builder)
    with pytest.raises(Invalid, match="static breakpoint"):
        adapt(builder.compile(interrupt_before=["tools"]))
    with pytest.raises(Invalid, match="no node 'thinks'"):
        adapt(builder.compile(), model_nodes=["thinks"])
    builder = by_hand(Script()).add_node("mail", lambda state: None).add_edge("tools", "mail")
    with pytest.raises(Invalid, match="which of mail, think"):
        adapt(builder.compile())
