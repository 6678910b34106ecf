"""What a seed chooses before it starts: the set-up, and how often each kind of fault strikes.

Each seed leaves some faults out altogether, so that one kind does not hide another. A crash, for
one, would restart a scheduler that has gone to sleep.
"""

from dataclasses import dataclass
from random import Random
from typing import Any

from turnlane import Policy

RETENTION_S = 3600.0
#: The one conversation that `poison` and `oversize` strike.
VICTIM = "c0"
#: The named agent that every worker has.
HELPER = "helper"


@dataclass
class Weather:
    """The rates are chances: per transaction for the store's, and per pause for the others."""

    policy: Policy
    #: Whether its policies, or most of them, give a head start.
    head_start: bool
    shared: bool
    workers: int
    concurrency: int
    grace: float
    lease: float
    conversations: list[str]
    lanes: list[str]
    #: The mean time between bursts of calls, and how many times larger than usual each is.
    pause: float
    crowd: int
    latency: float
    failed_commit: float
    lost_answer: float
    lost_hint: float
    crash_in_transaction: float
    crash: float
    shutdown: float
    freeze: float
    outage: float
    clock_jump: float
    agent_trouble: float
    delivery_trouble: float
    poison: float
    oversize: float
    dying_task: float
    #: How often an agent sets a timer, and how often it starts or joins a job.
    timers: float
    jobs: float
    #: Pieces and shares of a batch are a few rows, so that small queues need several.
    small_pieces: bool
    calm: bool = False

    @classmethod
    def draw(cls, random: Random) -> "Weather":
        def sometimes(*rates: float) -> float:
            return random.choice(rates) if random.random() < 0.5 else 0.0

        shared = random.random() < 0.35
        crowd = random.choice([1, 1, 4, 12])
        preset = random.choice(["attended", "unattended"])
        head_start = random.random() < 0.3
        return cls(
            policy=Policy(preset, **policy_fields(random, random.randrange(4), head_start)),
            head_start=head_start,
            shared=shared,
            workers=random.choice([1, 2, 2, 3]) if shared else 1,
            concurrency=random.choice([1, 2, 4, 64]) * crowd,
            grace=random.choice([0.0, 0.5, 5.0]),
            lease=random.choice([4.0, 4.0, 15.0]),
            conversations=[f"c{n}" for n in range(random.choice([1, 2, 4]) * (1 + crowd // 4))],
            lanes=random.choice([["main"], ["main", "side"]]),
            pause=random.choice([0.02, 0.1, 0.4]),
            crowd=crowd,
            latency=random.choice([0.001, 0.02]) if shared else sometimes(0.002, 0.05),
            failed_commit=sometimes(0.005, 0.05),
            lost_answer=sometimes(0.005, 0.05),
            lost_hint=sometimes(0.1, 1.0),
            crash_in_transaction=sometimes(0.001, 0.005),
            crash=sometimes(0.01, 0.04),
            shutdown=sometimes(0.01, 0.04),
            freeze=sometimes(0.01, 0.03),
            outage=sometimes(0.005, 0.02),
            clock_jump=sometimes(0.01, 0.03),
            agent_trouble=sometimes(0.1, 0.5),
            delivery_trouble=sometimes(0.1, 0.5),
            poison=random.choice([0, 0, 0.02, 0.1]),
            oversize=random.choice([0, 0, 0, 0.2]),
            dying_task=sometimes(0.02, 0.1),
            timers=sometimes(0.1, 0.3),
            jobs=sometimes(0.1, 0.4),
            small_pieces=random.random() < 0.5,
        )


def policy_fields(random: Random, count: int, head_start: bool) -> dict[str, Any]:
    """Some fields of a policy. `recovery` stays the preset's, so the audit always knows it."""
    choices: dict[str, list[Any]] = {
        "window": [0, 0.2, 1.5],
        "max_wait": [0, 1, 5],
        "when_busy": ["queue", "fold", "fold", "now"],
        "drain": ["all", "one"],
        "capacity": [2, 16, 50],
        "max_attempts": [1, 2, 5],
        "turn_timeout": [1, 10, None],
        "follow": [True, False],
        "agent": [None, HELPER],
    }
    fields = {name: random.choice(choices[name]) for name in random.sample(list(choices), count)}
    if head_start:
        fields = {"window": 1.5, "max_wait": 5, "head_start": random.random() < 0.9} | fields
    return fields
