"""Order is the evidence: the same calls make a flow in their order, and none when shuffled."""

import random

import pytest

from cutonce.calls.answers import of_value
from cutonce.insight.mining.calls import Call
from cutonce.insight.mining.flows import Survey
from cutonce.insight.mining.links import Stretch
from cutonce.ledger.outlines import outline
from cutonce.values.masking import Mask
from cutonce_adapters.wire import to_text


def call(tool, args, result):
    return tool, to_text(args), to_text(outline(of_value(result), Mask(frozenset()), ()))


def fresh_ids(n, chance):
    yield call("create", {"title": f"t{n}"}, {"id": f"id{n}"})
    yield call("use", {"id": f"id{n}"}, {"ok": True})


def few_values(n, chance, units=("home", "feed", "video")):
    unit, floors = units[n % len(units)], [{"network": each, "floor": chance.choice([1, 2])} for each in "abcd"]
    yield call("get", {"unit": unit}, {"floors": floors})
    for each in floors:
        args = {"unit": unit, "network": each["network"], "floor": 1 + n % 3}
        yield call("set", args, args)


def one_unit(n, chance):
    return few_values(n, chance, ["home"])


def some_items(n, chance):
    ids = [f"id{n}-{i}" for i in range(5)]
    yield call("list", {"page": f"p{n}"}, {"ids": ids})
    for each in chance.sample(ids, 3):
        yield call("close", {"id": each}, {"ok": True})


def flows(*logs):
    """Each log is one caller's."""
    survey = Survey()
    rows = [(0.0, who, "", tool, "read", "allow", *rest) for who, log in enumerate(logs) for tool, *rest in log]
    for start in range(0, len(rows), 1000):
        survey.add(Stretch([Call(row, ()) for row in rows[start : start + 1000]]))
    return set(survey.flows())


def log_of(routine, times, chance):
    return [each for n in range(times) for each in routine(n, chance)]


ROUTINES = {
    fresh_ids: ("create", "use"),
    few_values: ("get", "set"),
    one_unit: ("get", "set"),
    some_items: ("list", "close"),
}


@pytest.mark.parametrize("routine", ROUTINES, ids=lambda routine: routine.__name__)
@pytest.mark.parametrize("times", [6, 20, 150])
def test_a_routine_is_a_flow_and_its_shuffle_is_none(routine, times):
    for seed in range(300 // times):
        log = log_of(routine, times, chance := random.Random(seed))
        assert flows(log) == {ROUTINES[routine]}
        chance.shuffle(log)
        assert flows(log) == set()


def test_callers_who_each_keep_to_their_own_values_make_no_flow():
    chance = random.Random(0)
    logs = [log_of(lambda n, chance, who=who: few_values(n, chance, [f"u{who}"]), 8, chance) for who in range(25)]
    for log in logs:
        chance.shuffle(log)
    assert flows(*logs) == set()


def test_one_callers_habit_is_found_amid_random_calls_to_the_same_tools():
    others = log_of(few_values, 1000, chance := random.Random(0))
    chance.shuffle(others)
    assert flows(others, log_of(few_values, 10, chance)) == {("get", "set")}
