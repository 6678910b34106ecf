"""What the benchmark measures, section by section."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Measurement:
    """One call of `bench.<function>` in a fresh process. Its figures are named `<name>.<key>`.

    `store` says what its `db` is: a new file, a new database, or a copy of a filled file.
    """

    name: str
    function: str
    store: Literal["sqlite", "postgres", "transcript", "million", "waiting"] = "sqlite"
    arguments: dict[str, object] = field(default_factory=dict)


def rates(store: Literal["sqlite", "postgres"], *systems: str) -> list[Measurement]:
    return [
        Measurement(f"{store}.{system}", f"rates:{function}", store, {"system": system})
        for function in ("admission", "turns")
        for system in systems
        if (system, function) != ("LangGraph", "admission")  # it has no inbox
    ]


def stored(name: str, store: Literal["sqlite", "million"]) -> list[Measurement]:
    return [
        Measurement(f"stored.{name}", function, store, {"system": "turnlane"})
        for function in ("stored:start_up", "rates:admission", "rates:turns")
    ]


#: The measurements in `holds`, and what is large in each.
LARGE = {
    "many_conversations": "100,000 conversations",
    "long_queue": "a queue of 10,000",
    "many_lanes": "5,000 lanes",
    "large_conversation": "500 MiB in one conversation",
}

WAITING: dict[str, Literal["sqlite", "waiting"]] = {"none": "sqlite", "million": "waiting"}

#: For each framework, what runs its agent, and the function in `bench.agents` that does so.
REAL = {
    "pydantic-ai": {
        "bare": "pydantic_ai:bare",
        "turnlane": "pydantic_ai:turnlane",
        "DBOS": "dbos:workflow",
    },
    "LangGraph": {
        "bare": "langgraph:bare",
        "turnlane": "langgraph:turnlane",
        "checkpointer": "langgraph:checkpointer",
    },
}

SECTIONS: dict[str, list[Measurement]] = {
    "real": [
        Measurement(f"real.{framework}.{system}", "real:turn", arguments={"way": way})
        for framework, ways in REAL.items()
        for system, way in ways.items()
    ],
    "streamed": [Measurement("streamed", "real:streamed")],
    "lone": [
        Measurement(f"lone.{name}", "real:lone_message", arguments={"head_start": name != "usual"})
        for name in ("usual", "head_start")
    ],
    "sqlite": rates("sqlite", "turnlane", "huey", "ceiling"),
    "workflows": rates("sqlite", "DBOS", "LangGraph"),
    "postgres": rates("postgres", "turnlane", "pgqueuer", "procrastinate", "DBOS"),
    "workers": [
        Measurement(f"workers.{count}", "workers:share", "postgres", {"workers": count})
        for count in (1, 4)
    ],
    "cost": [Measurement("cost", "cost:sends", "transcript")],
    "events": [Measurement("events", "cost:keyed_events")],
    "mcpl": [Measurement("mcpl", "mcpl:measure")],
    "stored": stored("empty", "sqlite") + stored("million", "million"),
    "holds": [
        Measurement(f"holds.{store}.{size}", f"holds:{size}", store)
        for store in ("sqlite", "postgres")
        for size in LARGE
    ],
    "waiting": [
        *(
            Measurement(f"waiting.{name}", function, store)
            for name, store in WAITING.items()
            for function in ("stored:start_up", "waiting:at_rest")
        ),
        Measurement("waiting.burst", "waiting:burst"),
        Measurement("waiting.burst_postgres", "waiting:burst", "postgres"),
        Measurement("waiting.live", "waiting:live"),
    ],
    "history": [
        Measurement("history", "history:length"),
        Measurement("history.dropping", "history:prefix", arguments={"summarise": False}),
        Measurement("history.summarising", "history:prefix", arguments={"summarise": True}),
    ],
    "watchers": [Measurement("watchers", "watchers:hold")],
    "disk": [
        Measurement("disk", "strain:slow_admission"),
        Measurement("disk", "strain:slow_streaming"),
    ],
    "busy": [
        Measurement("busy.usual", "rates:admission", arguments={"system": "turnlane"}),
        Measurement("busy.loop", "strain:busy_admission"),
    ],
}
