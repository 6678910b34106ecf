import pytest

from tests.history.talk import Talk


@pytest.fixture
async def talk(rig, agent):
    return await Talk(rig, agent).open()
