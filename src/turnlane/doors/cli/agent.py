"""Finds the agent that `turnlane serve` is told to run."""

import functools
import importlib
import os
import sys
import traceback
from typing import TYPE_CHECKING, Any

import click

from turnlane.core.errors import Invalid
from turnlane.extras import required

if TYPE_CHECKING:
    from turnlane.runtime.turn import Agent


def choose(
    function: str | None,
    model: str | None,
    base_url: str | None,
    summarise: bool,
    acp_command: str | None,
    acp_mode: str | None,
    acp_auth: str | None,
) -> "Agent":
    """The one agent that the options name, or else the demo. Raises `Invalid` or `MissingExtra`."""
    if sum(option is not None for option in (function, model, acp_command)) > 1:
        raise click.UsageError("Give only one of --agent, --model and --acp-agent.")
    if base_url is not None and model is None:
        raise click.UsageError("--base-url needs --model, the name of a model on that server.")
    if summarise and model is None:
        raise click.UsageError("--summarise needs --model. For your own agent, see its `adapt`.")
    if (acp_mode or acp_auth) and acp_command is None:
        raise click.UsageError("--acp-mode and --acp-auth need --acp-agent.")
    if function is not None:
        return imported(function, "--agent")
    if model is not None:
        with required("pydantic-ai"):
            from turnlane.agents.pydantic_ai import from_model
        return from_model(model, base_url, summarise=summarise)
    if acp_command is not None:
        with required("acp"):
            from turnlane.agents.acp import adapt
        return adapt(acp_command, mode=acp_mode, auth=acp_auth)
    from turnlane.agents.demo import agent

    return agent


def imported(name: str, setting: str) -> "Agent":
    """The function that `module:function` names. Raises `Invalid`, which names the `setting`."""
    module_name, _, attribute = name.rpartition(":")
    if module_name.endswith(".py"):
        module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not attribute or not module_name or module_name.startswith("."):
        raise Invalid(f"{setting} takes module:function, such as my_bot:agent, not {name!r}.")
    sys.path.insert(0, os.getcwd())
    try:
        module: Any = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise Invalid(f"{setting} {name}: {_import_failure(module_name, error)}") from None
    try:
        agent: Agent = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise Invalid(
            f"{setting} {name}: {module_name} has no {attribute!r}. Name an async function in it."
        ) from None
    if not callable(agent):
        raise Invalid(
            f"{setting} {name} is a {type(agent).__name__}, not a function. Name an "
            "`async def agent(turn)`, or wrap a framework's agent with its adapter's `adapt`."
        )
    return agent


def _import_failure(module_name: str, error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
        return f"there is no module {module_name!r} here or installed. Run it from its folder."
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.name == "<module>"]
    place = f" at {own[0].filename}:{own[0].lineno}" if own else ""
    return f"importing it raised {type(error).__name__}{place}: {error}. Correct that first."
