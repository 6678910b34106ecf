"""No module imports itself through others, under `TYPE_CHECKING` or inside a function either."""

import graphlib

import grimp

ALLOWED = {
    ("turnlane.inbox.inbox", "turnlane.doors.http"),
    ("turnlane.runtime.turn", "turnlane.inbox"),
}


def test_the_modules_can_be_put_in_one_order():
    graph = grimp.build_graph("turnlane", cache_dir=None)
    imports = {
        module: {
            m for m in graph.find_modules_directly_imported_by(module) if (module, m) not in ALLOWED
        }
        for module in graph.modules
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("turnlane.core.lanes.forecast") < order.index("turnlane.runtime.engine")
