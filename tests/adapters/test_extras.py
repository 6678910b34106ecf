"""An adapter whose framework is missing says how to install it."""

import subprocess
import sys

import pytest

HIDE = "import sys; sys.modules.update(dict.fromkeys(['pydantic_ai', 'agents', 'langchain_core']))"


@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph", "openai_agents"])
def test_a_missing_framework_names_its_extra(framework):
    program = f"{HIDE}; import turnlane.agents.{framework}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"turnlane[{framework.replace('_', '-')}]" in done.stderr.splitlines()[-1]
