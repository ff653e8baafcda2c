"""Runs take their locks and then plan again, so what was shown is what runs."""

import asyncio
import contextlib
import itertools
import random
import signal

import aiohttp
import pytest
import sqlalchemy as sa

from cutonce.files.paths import overlap
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import State
from cutonce.ledger.tables import locks
from cutonce.policy.loading import load
from tests.support.fake import Store
from tests.support.harness import STORE
from tests.support.processes import cutonce, eventually, serving

FREE = "gates: {reversible: allow}"
PARALLEL = STORE.replace("timeout:", "parallelWrites: true, timeout:")
NAMED = STORE + "tools: {s.get: {touches: args.key}}\n"
TWO = STORE.replace("rules:", '  t: {url: "${T_URL}", prefix: t_}\nrules:\n  - {tools: t.put, risk: reversible}')
SLOW_TOOLS = """
import asyncio

__all__ = ["put"]
_running = set()

async def put(key: str):
    _running.add(key)
    await asyncio.sleep(0.05)
    at_once = len(_running)
    _running.remove(key)
    return {"atOnce": at_once}
"""
SCALE = """
intents:
  scale:
    input: {type: object, properties: {keys: {type: array}, times: {type: integer}, plus: {type: integer}}}
    touches: args.keys
    plan:
      - {id: old, forEach: args.keys, call: s.get, with: {key: "${{ item }}"}}
    apply:
      - forEach: lists.range(size(args.keys))
        call: s.put
        with: {key: "${{ args.keys[item] }}", value: "${{ (old[item].data.value * args.times + args.plus) % 1000003 }}"}
        undo:
          - {call: s.put, idempotent: true, with: {key: "${{ args.keys[item] }}", value: "${{ old[item].data.value }}"}}
"""


def add(proxy, key, plus, **consent):
    return asyncio.create_task(proxy.call("scale", keys=[key], times=1, plus=plus, **consent))


async def held(store, proxy, key="a", **consent):
    """Starts a run that stays in its write until the returned event is set."""
    sent = len(store.called("put"))
    store.fail("put", release := asyncio.Event())
    run = add(proxy, key, 1, **consent)
    await eventually(lambda: len(store.called("put")) > sent)
    return run, release


@pytest.mark.parametrize("policy", [STORE, PARALLEL], ids=["backend", "touches"])
async def test_no_update_is_lost_between_two_proxies(store, guard, either_ledger, policy):
    one, other = await guard(policy, SCALE, FREE), await guard(policy, SCALE, FREE)
    first, release = await held(store, one)
    second = add(other, "a", 10)
    await eventually(lambda: other.ledger.locks.waiting)
    release.set()
    assert [each["status"] for each in await asyncio.gather(first, second)] == ["applied", "applied"]
    assert store.data["a"] == 12


async def test_a_plan_that_waited_for_another_run_is_stale(store, guard):
    proxy = await guard(STORE, SCALE)
    await asyncio.gather(add(proxy, "a", 1), add(proxy, "a", 10))
    first, release = await held(store, proxy, dryRun=False)
    second = add(proxy, "a", 10, dryRun=False)
    await eventually(lambda: proxy.ledger.locks.waiting)
    release.set()
    assert ((await first)["status"], (await second)["status"], store.data["a"]) == ("applied", "stale", 2)


async def test_calls_keep_their_places_in_line_through_a_reload(store, guard):
    proxy = await guard(STORE, SCALE, FREE)
    first, release = await held(store, proxy)
    waiting = []
    for i in range(1, 9):
        waiting.append(add(proxy, "a", i))
        await eventually(lambda: proxy.ledger.locks.waiting == len(waiting))
    reads = len(store.called("get"))

    await proxy.proxy.adopt(load(proxy.path))
    await eventually(lambda: len(store.called("get")) == reads + 8 and proxy.ledger.locks.waiting == 8)
    release.set()
    await asyncio.gather(first, *waiting)

    # Whichever asks again first is next. The others follow as they came.
    values = [each["value"] for each in store.called("put")]
    added, expected = [b - a for a, b in itertools.pairwise(values)], range(1, 9)
    assert added[1:] == [each for each in expected if each != added[0]]


async def test_runs_that_touch_other_things_do_not_wait(store, guard):
    proxy = await guard(PARALLEL, SCALE, FREE)
    first, release = await held(store, proxy)
    assert ((await add(proxy, "b", 10))["status"], store.data) == ("applied", {"a": 1, "b": 12, "c": 3})
    release.set()
    await first


async def test_a_waiter_that_needs_two_backends_is_passed_by_no_later_arrival(store, host, guard, either_ledger):
    other = await host(Store(), "T_URL")
    both = """  both:
    apply:
      - {call: s.put, with: {key: a, value: 0}, leaves: It stays.}
      - {call: t.put, with: {key: z, value: 0}}
"""
    proxies = [await guard(TWO, SCALE + both, FREE) for _ in range(2)]
    first, release = await held(store, proxies[0])
    calls = [("both", {}), *(("t_put", {"key": "z", "value": value}) for value in (1, 2))]
    calls += [("scale", {"keys": ["a"], "times": 10, "plus": plus}) for plus in range(1, 5)]
    waiting = []
    for proxy, (name, args) in zip(itertools.cycle(proxies), calls):
        waiting.append(asyncio.create_task(proxy.call(name, **args)))
        await eventually(lambda: sum(each.ledger.locks.waiting for each in proxies) == len(waiting))
    release.set()
    await asyncio.gather(first, *waiting)
    assert (other.called("put")[0]["value"], store.data["a"]) == (0, 1234)


RUNS = {
    "lone": ("put", {"key": "z", "value": 1}),
    "lone script": ("script", {"code": "put(key='y', value=1)", "dryRun": False}),
    "two writes": ("script", {"code": "put(key='w', value=1)\nput(key='x', value=1)", "dryRun": False}),
    "read and write": ("script", {"code": "put(key='v', value=get(key='c')['value'])", "dryRun": False}),
    "names a": ("scale", {"keys": ["a"], "times": 1, "plus": 1}),
    "names b": ("scale", {"keys": ["b"], "times": 1, "plus": 1}),
    "names a and b": ("scale", {"keys": ["a", "b"], "times": 1, "plus": 1}),
}


@pytest.mark.parametrize(
    ("policy", "first", "second", "waits"),
    [
        (NAMED, "lone", "lone", False),
        (NAMED, "lone", "lone script", False),
        (NAMED, "lone", "names a", True),
        (NAMED, "names a", "lone", True),
        (NAMED, "lone", "two writes", True),
        (NAMED, "read and write", "lone", True),
        (NAMED, "names a", "names b", False),
        (NAMED, "names a", "names a and b", True),
        (NAMED, "names a", "two writes", True),
        (STORE, "names a", "names b", True),  # Their reads have no names.
        (NAMED.replace("timeout:", "parallelWrites: false, timeout:"), "lone", "lone", True),
        (NAMED.replace("timeout:", "parallelWrites: false, timeout:"), "names a", "names b", True),
        (PARALLEL, "read and write", "two writes", False),
    ],
    ids=lambda each: "" if "\n" in str(each) else None,
)
async def test_what_a_run_on_a_url_waits_for(store, guard, policy, first, second, waits):
    proxy = await guard(policy, SCALE, FREE, "builtins: [script]")

    async def run(kind):
        name, args = RUNS[kind]
        if name == "script":
            await proxy.call(name, code=args["code"])
        return await proxy.call(name, **args)

    store.fail("put", release := asyncio.Event())
    runs = [asyncio.create_task(run(first))]
    await eventually(lambda: store.called("put"))
    runs.append(asyncio.create_task(run(second)))
    await eventually(lambda: proxy.ledger.locks.waiting or runs[1].done())
    assert (len(store.called("put")) == 1) is waits
    release.set()
    await asyncio.gather(*runs)


async def test_a_write_with_reads_after_it_has_the_backend_to_itself(store, guard):
    after = "after: [{id: now, call: s.get, with: {key: a}}], undo: {call: s.put, with: {key: a, value: 1}}"
    proxy = await guard(STORE, FREE, f"tools: {{s.put: {{{after}}}}}")
    store.fail("put", release := asyncio.Event())
    writes = asyncio.gather(*(proxy.call("put", key="a", value=value) for value in (8, 9)))
    await eventually(lambda: proxy.ledger.locks.waiting)
    release.set()
    await writes
    assert [name for name, _ in store.calls] == ["put", "get", "put", "get"]


async def test_a_backend_that_the_proxy_starts_keeps_to_one_run(guard, tmp_path):
    (tmp_path / "slow_tools.py").write_text(SLOW_TOOLS)
    policy = "version: 1\nbackends: {p: {python: slow_tools}}\nrules: [{tools: p.put, risk: reversible}]"
    proxy = await guard(policy, FREE)
    answers = await asyncio.gather(*(proxy.call("put", key=key) for key in "abc"))
    assert answers == [{"atOnce": 1}] * 3


async def test_a_waiter_whose_process_has_died_loses_its_place(store, guard):
    proxy = await guard(STORE, SCALE, FREE)
    names = (await proxy.ledger.plans.get((await add(proxy, "a", 1))["planId"])).locks
    row = {"holder": "dead", "names": names, "waiting_since": 1, "lease_until": proxy.ledger.clock() + 600}
    await proxy.ledger.database.change(locks.insert(), row)
    behind = add(proxy, "a", 10)
    await eventually(lambda: proxy.ledger.locks.waiting)
    await proxy.ledger.database.change(locks.update().values(lease_until=1))  # The live waiter's lapses too.
    assert ((await behind)["status"], store.data["a"]) == ("applied", 12)


async def test_the_backend_of_an_undo_is_locked_too(store, host, guard):
    other = await host(Store(), "T_URL")
    policy = TWO.replace("prefix:", "parallelWrites: false, prefix:")
    proxy = await guard(policy, FREE, "tools: {s.put: {undo: {call: t.put, with: {key: undone, value: 1}}}}")
    store.fail("put", release := asyncio.Event())
    first = asyncio.create_task(proxy.call("put", key="a", value=9))
    await eventually(lambda: store.called("put"))
    second = asyncio.create_task(proxy.call("t_put", key="z", value=9))
    await eventually(lambda: proxy.ledger.locks.waiting)
    assert other.data == {}
    release.set()
    await asyncio.gather(first, second)
    assert other.data == {"z": 9}


@pytest.mark.parametrize("same_process", [True, False])
async def test_past_the_wait_the_call_fails_and_its_plan_stays_open(store, guard, same_process):
    policy = STORE, SCALE, "gates: {reversible: confirm}\nlimits: {lockWait: 50ms}"
    one = await guard(*policy)
    other = one if same_process else await guard(*policy)
    tokens = [(await add(one, key, 1))["confirmToken"] for key in "ab"]
    first, release = await held(store, one, confirmToken=tokens[0])
    refused = await add(other, "b", 1, confirmToken=tokens[1])
    assert (refused["status"], "limits.lockWait" in refused["reason"], store.data["b"]) == ("failed", True, 2)
    release.set()
    await first
    assert ((await add(other, "b", 1, confirmToken=tokens[1]))["status"], store.data["b"]) == ("applied", 3)


async def test_no_lock_is_held_while_a_person_decides_or_after_a_caller_leaves(store, guard):
    proxy = await guard(STORE, SCALE, FREE)
    token = (await proxy.call("delete", key="c"))["confirmToken"]
    waiting = await proxy.waiting("delete", key="c", confirmToken=token)
    store.fail("get", asyncio.Event(), at=2)  # The read that it makes under its locks.
    leaving = add(proxy, "a", 1)
    await eventually(lambda: len(store.called("get")) == 2)
    leaving.cancel()
    assert ((await add(proxy, "a", 10))["status"], store.data["a"]) == ("applied", 11)
    waiting.cancel()


async def test_a_lock_that_nobody_recovers_names_its_run_until_a_person_resolves_it(store, guard):
    proxy = await guard(STORE, SCALE, FREE, "limits: {lease: 100ms}")
    run = (await add(proxy, "a", 1))["planId"]
    names = (await proxy.ledger.plans.get(run)).locks
    for statement in (
        """UPDATE plans SET state = 'running', lease_until = 1, scope = '{"gone": "x y"}'""",
        f"""INSERT INTO locks (holder, names, plan_id) VALUES ('h', '["{names[0]}"]', '{run}')""",
    ):
        await proxy.ledger.database.change(sa.text(statement))
    assert f"cutonce show {run}" in (await add(proxy, "a", 10))["reason"]
    assert (await cutonce("resolve", run)).returncode == 0
    assert ((await add(proxy, "a", 10))["status"], store.data["a"]) == ("applied", 12)


def test_a_name_overlaps_those_above_and_below_it():
    assert overlap(["/a/b"], ["/a"]) and overlap(["a"], ["x", "a/b/c"]) and overlap(["a"], ["a"])
    assert not overlap(["a/b"], ["a/bc", "b"]) and not overlap([], ["a"])


@pytest.mark.parametrize(("policy", "seed"), [(STORE, 1), (PARALLEL, 2), (NAMED, 3)], ids=["whole", "touches", "named"])
async def test_any_interleaving_ends_as_some_order_of_the_applied_runs(
    store, write_policy, either_ledger, policy, seed
):
    path = write_policy(policy, SCALE, FREE, "builtins: [undo]\nlimits: {lease: 2s}")
    rng, start, applied = random.Random(seed), dict(store.data), []

    async def work(server):
        for _ in range(6):
            with contextlib.suppress(aiohttp.ClientError):
                if applied and rng.random() < 0.35:
                    answer = await server.call("undo", planId=rng.choice(applied[-2:]))
                else:
                    keys = rng.sample("abc", rng.randint(1, 3))
                    answer = await server.call("scale", keys=keys, times=rng.randint(2, 9), plus=rng.randint(1, 9))
                applied.extend([answer["planId"]] if answer["status"] == "applied" else [])

    def put(key: str, value):
        store.data[key] = value
        if len(store.called("put")) >= fatal:
            doomed.process.send_signal(signal.SIGKILL)
        return {"key": key}

    store.tool(put)
    async with serving(path) as survivor, Ledger(either_ledger) as ledger:
        for _ in range(2):
            fatal = len(store.called("put")) + rng.randint(4, 14)
            async with serving(path) as doomed:
                await asyncio.gather(*map(work, [survivor, survivor, doomed, doomed, doomed]))

        async def recovered():
            return not (await ledger.plans.running() or await ledger.plans.abandoned())

        await eventually(recovered)
        runs = sorted(await ledger.plans.history(1000), key=lambda run: run.finished_at)
        steps = {run.id: await ledger.steps(run.id) for run in runs}

    # Each possible history is a state, and what each run found. An undo that was cut short sent some of its writes.
    histories = [(start, {})]
    for run in runs:
        following = []
        for state, found in histories:
            if run.tool == "scale" and run.state is State.APPLIED:
                new = {key: (state[key] * run.args["times"] + run.args["plus"]) % 1000003 for key in run.args["keys"]}
                following.append((state | new, found | {run.id: state}))
            elif run.tool == "undo":
                keys = [step.args["key"] for step in steps[run.id]]
                for count in {len(keys), len(keys) - (run.state is not State.APPLIED)}:
                    following.append((state | {key: found[run.args["planId"]][key] for key in keys[:count]}, found))
            else:
                following.append((state, found))
        histories = following
    assert store.data in [state for state, _ in histories]
    assert len(applied) > 10 and set(applied) <= {run.id for run in runs if run.state is State.APPLIED}


async def test_a_run_whose_names_differ_at_each_planning_still_starts(store, guard):
    def get(key: str):
        return {"value": len(store.calls)}

    store.tool(get)
    tools = "tools: {s.put: {plan: [{id: next, call: s.get, with: {key: a}}], touches: next.data.value}}"
    proxy = await guard(PARALLEL, tools, FREE)
    await asyncio.wait_for(proxy.call("put", key="a", value=9), 10)
    assert store.data["a"] == 9
