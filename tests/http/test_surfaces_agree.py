"""A command is written in the inbox, a shape, a route and `Client`. The four must say the same."""

import inspect
import re

import msgspec
import pytest

from turnlane import Client, Inbox, Policy, Stale
from turnlane.core.policy import FIELDS
from turnlane.doors.http.routes import OPERATIONS
from turnlane.doors.http.server import listen, serving, url_of
from turnlane.inbox.commands import Commands

METHODS = [name for name in dir(Commands) if not name.startswith("_")]
#: The methods that have no route of their own, and the one that each goes through.
SHARED = {"move": "edit", "retract": "push", "wait": "message"}
#: A value for each parameter, which is not its default. Any other parameter is given its name.
VALUES = {
    "again": True,
    "attention": "any",
    "held": True,
    "scope": "conversation",
    "timeout": 3,
    "at": "2030-01-31T09:00:00+01:00",
    "attachments": [{"media_type": "text/plain", "url": "https://example.com/a"}],
    "data": {"n": 1},
    "deferred": True,
    "initial": True,
    "limit": 7,
    "meta": {"a": 1},
    "mode": "now",
    "outcome": "done",
    "preset": "attended",
    "queue": "keep",
    ("compact", "through"): 3,
    "unless_message": True,
    "wait": pytest.approx(3, abs=1),
    "wake": False,
    ("conversations", "state"): "blocked",
    ("schedule", "after"): 3,
    ("transcript", "after"): 3,
    ("transcript", "before"): 9,
    ("turns", "state"): "failed",
    ("updates", "after"): 3,
}


def parameters(owner, method):
    found = inspect.signature(getattr(owner, method)).parameters.values()
    return [(p.name, p.kind, p.default) for p in found if p.name != "self"]


@pytest.mark.parametrize("method", METHODS)
def test_the_client_has_the_inboxs_signature(method):
    assert parameters(Client, method) == parameters(Inbox, method)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in SHARED])
def test_the_route_takes_the_inboxs_parameters(method):
    (route,) = [each for each in OPERATIONS if each.handler.__name__ == method]
    taken = set(re.findall(r"{(\w+)}", route.path))
    for shape in filter(None, (route.body, route.query)):
        taken |= set(shape.__struct_fields__)
    wanted = {name for name, _, _ in parameters(Inbox, method)}
    if method == "set_policy":
        wanted = wanted - {"fields"} | set(FIELDS)
    assert taken - {"retract"} == wanted


class Recorder:
    """Stands in for an inbox, and refuses each call once it has kept the arguments."""

    def __getattr__(self, method):
        def record(*arguments, **keywords):
            given = inspect.signature(getattr(Inbox, method)).bind(self, *arguments, **keywords)
            self.arguments = {**given.arguments, **given.arguments.get("fields", {})}
            raise Stale("Recorded.")

        return record


@pytest.mark.parametrize("method", [name for name in METHODS if name != "wait"])
async def test_each_argument_of_the_client_reaches_the_inbox(method):
    names = [name for name, _, _ in parameters(Client, method) if name != "fields"]
    expected = {name: VALUES.get((method, name), VALUES.get(name, name)) for name in names}
    if method == "set_policy":
        expected |= msgspec.to_builtins(Policy("attended").rules)
    given = expected | ({"wait": 3} if "wait" in expected else {})
    recorder = Recorder()
    with listen("127.0.0.1", 0, None) as listener:
        async with serving(recorder, listener, None), Client(url_of(listener)) as client:
            with pytest.raises(Stale):
                await getattr(client, method)(**given)
    assert {name: recorder.arguments[name] for name in expected} == expected
