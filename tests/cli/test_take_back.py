"""`cutonce undo` and `cutonce rewind` are one thing: an undo is a rewind of one run."""

import json
import random

import pytest

from cutonce.approvals.timeline import Period
from cutonce.approvals.undo import ManualUndo
from cutonce.calls.caller import LOCAL
from cutonce.engine.planning.plan import OnConflict
from cutonce.errors import NotPossible
from tests.support.harness import ADS, STORE
from tests.support.processes import cutonce

BEFORE = {"a": 1, "b": 2, "c": 3}
UNGUARDED = """
gates: {reversible: allow}
builtins: [batch, undo]
tools:
  s.put:
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    undo:
      - {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
"""
GUARDED = UNGUARDED.replace(
    "    undo:\n",
    """    undo:
      - {id: current, call: s.get, with: {key: "${{ args.key }}"}}
      - {require: current.data.value == args.value, message: Someone else has set it.}
""",
)

either_command = pytest.mark.parametrize("command", ["undo", "rewind"])


async def put(proxy, *pairs, session="chat"):
    calls = [{"tool": "put", "args": {"key": key, "value": value}} for key, value in pairs]
    return (await proxy.call("batch", LOCAL.in_session(session), calls=calls))["planId"]


def take_back(command, run, *flags, **options):
    return cutonce(command, run if command == "undo" else "chat", *flags, **options)


@either_command
async def test_looking_sends_no_write(store, guard, command):
    proxy = await guard(STORE, GUARDED, "approvals: {apply: true}")
    run = await put(proxy, ("a", 5))
    waiting = (await proxy.call("delete", key="b"))["confirmToken"]
    await proxy.proxy.__aexit__(None, None, None)
    await cutonce("approve", waiting, "--yes", check=True)
    declined = await take_back(command, run, stdin="n\n")
    assert ("To take back" in declined.stdout, store.data) == (True, BEFORE | {"a": 5})


async def test_what_was_allowed_to_run_is_within_the_limits_of_its_undo(store, guard):
    proxy = await guard(STORE, GUARDED, "limits: {writesPerPlan: 6}")
    run = await put(proxy, *((key, value) for value in (5, 7) for key in "abc"))
    assert ((await proxy.call("undo", planId=run))["status"], store.data) == ("applied", BEFORE)


@either_command
async def test_a_named_policy_decides(store, guard, tmp_path, command):
    proxy = await guard(STORE, GUARDED)
    run = await put(proxy, ("a", 5))
    strict = await guard(STORE, GUARDED, "deny: [{tools: s.put, reason: Not today.}]")
    refused = await take_back(command, run, "-c", strict.path, "--yes", "--force")
    assert (refused.returncode, "Not today." in refused.stderr, store.data["a"]) == (1, True, 5)


@either_command
@pytest.mark.parametrize("guarded", [True, False])
async def test_force_is_suggested_only_where_it_works(store, guard, command, guarded):
    proxy = await guard(STORE, GUARDED if guarded else UNGUARDED)
    run, later = await put(proxy, ("a", 5), ("b", 5)), await put(proxy, ("a", 7), session="other")
    refused = await take_back(command, run, "--yes")
    assert (later in refused.stderr, "--force" in refused.stderr) == (True, not guarded)
    forced = await take_back(command, run, "--yes", "--force")
    assert (forced.returncode, store.data) == ((1, BEFORE | {"a": 7, "b": 5}) if guarded else (0, BEFORE))


async def test_force_is_not_suggested_past_a_guard_that_has_yet_to_look(store, guard):
    proxy = await guard(STORE, GUARDED)
    for value, session in (5, "chat"), (7, "other"), (9, "chat"):
        await put(proxy, ("a", value), session=session)
    refused = await cutonce("rewind", "chat", "--yes")
    assert ("a later run" in refused.stderr, "--force" in refused.stderr, store.data["a"]) == (True, False, 9)


@either_command
async def test_what_is_skipped_stays_and_goes_back_later(store, guard, command):
    proxy = await guard(STORE, GUARDED)
    run = await put(proxy, ("a", 5), ("b", 5))

    async def shown():
        text, data = await cutonce("show", run), json.loads((await cutonce("show", run, "--json")).stdout)
        assert data["status"].replace("_", " ") == text.stdout.split("\n")[0].partition("  ")[2]
        return data["status"], [step["state"] for step in data["steps"]]

    store.data["a"] = "a person's"
    await take_back(command, run, "--yes", "--skip-changed", check=True)
    assert (store.data, await shown()) == (BEFORE | {"a": "a person's"}, ("partly_undone", ["done", "undone"]))
    store.data["a"] = 5
    await take_back(command, run, "--yes", check=True)
    assert (store.data, await shown()) == (BEFORE, ("undone", ["undone", "undone"]))


async def test_an_undo_is_undone_and_made_again(store, guard, either_ledger):
    proxy = await guard(STORE, GUARDED)
    run = await put(proxy, ("a", 5), ("a", 6), ("b", 7))
    for _ in range(2):
        undo = (await proxy.call("undo", planId=run))["planId"]
        assert store.data == BEFORE
        redo = await proxy.call("undo", planId=undo)
        assert (redo["status"], store.data) == ("applied", BEFORE | {"a": 6, "b": 7})


async def test_undos_go_to_any_depth_and_nothing_goes_back_twice(store, guard):
    proxy = await guard(STORE, UNGUARDED)
    runs = [await put(proxy, ("a", 5), ("a", 6), ("b", 7))]
    for expected in [BEFORE, BEFORE | {"a": 6, "b": 7}] * 2 + [BEFORE]:
        runs.append((await proxy.call("undo", planId=runs[-1]))["planId"])
        assert store.data == expected
    for run in runs[:-1]:
        assert ("already been undone" in (await proxy.call("undo", planId=run))["reason"], store.data) == (True, BEFORE)


async def test_an_intent_s_undo_is_undone_by_a_person_and_not_by_the_agent(ads, guard):
    proxy = await guard(ADS, "builtins: [undo]")
    run = (await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=2))["planId"]
    await cutonce("undo", run, "--yes", check=True)
    undo = await proxy.ledger.plans.undoing(run)
    assert "A person made this undo" in (await proxy.call("undo", planId=undo.id))["reason"]
    await cutonce("undo", undo.id, "--yes", check=True)
    assert ads.floors["home"] == dict.fromkeys("abc", 2)


@pytest.mark.parametrize("seed", range(6))
async def test_undoing_a_run_equals_rewinding_it(store, guard, seed):
    proxy = await guard(STORE, GUARDED if seed % 2 else UNGUARDED)

    async def outcome(session, case, *, rewinds):
        chance = random.Random(f"{seed} {case}")
        store.data.update(BEFORE)
        writes = [(chance.choice("abc"), 20 + number) for number in range(chance.randint(1, 5))]
        run = await proxy.ledger.plans.get(await put(proxy, *writes, session=session))
        if (meddler := chance.choice(["nobody", "a person", "a later run"])) == "a person":
            store.data[chance.choice("abc")] = 99
        elif meddler == "a later run":
            await put(proxy, (chance.choice("abc"), 99), session="other")
        target = Period(await proxy.ledger.sessions.named(session)) if rewinds else run
        undo = ManualUndo(proxy.proxy.runtime, target, OnConflict(chance.random() < 0.4, chance.random() < 0.4))
        store.calls.clear()
        try:
            status = (await undo.apply("person", (await undo.preview()).fingerprint)).status
        except NotPossible:
            status = "refused"
        assert meddler != "nobody" or store.data == BEFORE
        return status, dict(store.data), store.called("put"), [each.state for each in await proxy.ledger.steps(run.id)]

    for case in range(6):
        assert await outcome(f"undo {case}", case, rewinds=False) == await outcome(f"rewind {case}", case, rewinds=True)
