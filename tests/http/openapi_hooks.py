"""Loaded by schemathesis, to give its requests the ids that `test_openapi.py` has made real.

`seeds.json` has a sound request for each operation. An operation's first call is that one. Most
later calls have its ids among their generated values, and the rest stay as they were generated.
"""

import json
import zlib
from pathlib import Path

import schemathesis

SEEDS = json.loads(Path("seeds.json").read_text())
IDS = ("conversation", "threadId", "step", "question", "turn", "through")
called = set()


def name_of(case):
    return case.operation.definition.raw["operationId"]


@schemathesis.hook
def before_call(context, case, **options):
    name = name_of(case)
    path, body = SEEDS[name]["path"], SEEDS[name]["body"]
    pick = zlib.crc32(repr((case.path_parameters, case.query, case.body)).encode()) % 4
    # Schemathesis also draws ids from answers, and would delete what another operation still needs.
    is_reserved = (case.path_parameters or {}).get("conversation") in SEEDS.keys() - called
    if name not in called:
        called.add(name)
        case.path_parameters, case.query = path, {}
        if "requestBody" in case.operation.definition.raw:
            case.body, case.media_type = body, "application/json"
    elif (pick == 1 or is_reserved) and "conversation" in path:
        case.path_parameters["conversation"] = path["conversation"]
    elif pick:
        case.path_parameters = path
        if isinstance(case.body, dict):
            case.body |= {key: body[key] for key in IDS if key in body}
    if isinstance(case.query, dict) and "wait" in case.query:
        case.query["wait"] = "0.01"


@schemathesis.hook
def after_call(context, case, response):
    if 200 <= response.status_code < 300:
        with open("reached", "a") as reached:
            print(name_of(case), file=reached)
