"""Two workers draw their ids apart, with no word between them."""

from itertools import pairwise
from random import Random

import pytest

from turnlane.runtime.seams import Ids, Seams


@pytest.mark.parametrize("seed", range(3))
def test_after_a_clock_is_set_back_ids_grow_and_seldom_collide(seed):
    def drawn(random):
        times = iter([2e9] + [1e9] * 5000)
        ids = Ids(Seams(now=lambda: next(times), random=random))
        return [ids.number() for _ in range(5000)]

    mine, theirs = drawn(Random(seed)), drawn(Random(seed + 100))
    assert all(earlier < later for earlier, later in pairwise(mine))
    assert len(set(mine) & set(theirs)) < 50
