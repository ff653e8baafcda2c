"""CEL, and each way in which its library is unsafe bare."""

import pytest

from cutonce.calls.answers import Result, of_value
from cutonce.policy import advice
from cutonce.policy.expressions import MAX_BUILT_LIST, UNKNOWN, Expression, ExpressionError, NotYetKnown
from cutonce_adapters.wire import encode


def value(source, a=None):
    return Expression(source).evaluate({"args": {"a": a, "b": 1}})


@pytest.mark.parametrize(
    ("source", "a", "expected"),
    [
        ("args.a - 1", 2.5, 1.5),
        ("1 + args.a * 2", 0.25, 1.5),
        ("args.a / 2", 7, 3),
        ("args.a / 2.0", 7, 3.5),
        ("double(args.a) > 4", "5", True),
        ("args.a == 2 && args.a in [2]", 2.0, True),
        ("args.a ? 'a' : null", False, None),
        ("abs(args.a)", -3, 3),
        ("args.?c.orValue(3)", None, 3),
        ("has(args.a) && !has(args.c)", None, True),
        ("size(args) + args.b", None, 3),
        ("args['b'] + (args).b + args .b", None, 3),
        ("args.a.x == 1 && size(args.a) == 2", {"x": 1, "y": 2}, True),
        ("args.a", 2**70, 2**70),
        ("fromJson(args.a).x", '{"x": [1, null]}', [1, None]),
        ("diff('a\\n', args.a)", "b\n", "--- before\n+++ after\n@@ -1 +1 @@\n-a\n+b\n"),
        ("under(args.a, '/pub')", "/pub/../keep/x", False),
        ("sqlRisk(args.a)", "DROP TABLE t", "destructive"),
        ("args.a.trim().lowerAscii().split(',').slice(0, math.least(1, 5))", " A,B ", ["a"]),
        ("timestamp(args.a) + duration('90s')", "2024-01-01T00:00:00Z", "2024-01-01T00:01:30Z"),
        ("'.map(' + args.a // args.c.map(", "x", ".map(x"),
    ],
)
def test_values(source, a, expected):
    assert encode(value(source, a)) == encode(expected)


@pytest.mark.parametrize(
    "source",
    [
        "args.a.contains('DROP')",
        "args.a.endsWith('DROP') && size(args.a) == 7",
        "args.a.contains('\\x00') && args.a.contains('\\u0000') && args.a.contains('\0')",
        "args.a.matches(r'[\\x00-\\x1f]') && args.a.matches('[\\x00-\\x1f]')",
        "!args.a.matches('^[^[:cntrl:]]*$')",
        "args.a != 'a'",
        "fromJson('\"a\\\\u0000 DROP\"') == args.a",
    ],
)
def test_nothing_hides_behind_a_nul(source):
    assert value(source, "a\0 DROP") is True


def test_a_nul_comes_back_out_in_values_and_keys():
    assert value("[args.a]", {"k\0": "v\0w"}) == [{"k\0": "v\0w"}]


@pytest.mark.parametrize(
    ("source", "a", "reason"),
    [
        ("args.c", None, "Key not found"),
        ("args.a > 100", "500", "No matching overloads"),
        ("args.a > 100", 2**70, "out of range"),
        ("1 / args.a", 0, "divide by zero"),
        ("1.0 / args.a", 0.0, "not JSON"),
        ("args.?a", 1, "orValue"),
        ("fromJson(args.a)", "{", "truncated"),
        ("args.a + ''", "\U0010fffe", "reserved"),
        ("args.a.transformList(k, v, k)", {"x": 1}, "no order"),
    ],
)
def test_a_failure_is_raised_and_never_returned(source, a, reason):
    with pytest.raises(ExpressionError, match=reason):
        value(source, a)


@pytest.mark.parametrize("a", [1, "true", "", None, [True], {}])
def test_a_condition_must_be_a_real_boolean(a):
    with pytest.raises(ExpressionError, match="true or false"):
        Expression("args.a").holds({"args": {"a": a}})


def test_maps_come_out_in_one_order():
    scrambled = dict.fromkeys("qwertyuiop", 1)
    assert list(value("[args.a][0]", scrambled)) == value("args.a.map(k, k)", scrambled) == sorted(scrambled)


@pytest.mark.parametrize("macro", ["map(x, x)", "filter(x, true)", "transformList(i, x, x)", "sortBy(x, x)"])
def test_building_a_list_from_a_long_one_is_refused(macro):
    assert value(f"size(args.a.{macro})", list(range(MAX_BUILT_LIST))) == MAX_BUILT_LIST
    with pytest.raises(ExpressionError, match="use `forEach`"):
        value(f"args.a.{macro}", list(range(MAX_BUILT_LIST + 1)))


def test_a_loop_that_is_cut_short_is_an_error_and_not_false():
    with pytest.raises(ExpressionError, match="use `forEach`"):
        value("args.a.exists(x, x == 19999)", list(range(20_000)))


def test_deep_values_and_deep_expressions_are_refused():
    deep = []
    for _ in range(20_000):
        deep = [deep]
    with pytest.raises(ExpressionError, match="nests more than"):
        value("size(args.a)", deep)
    for source in ("(" * 5000 + "1" + ")" * 5000, "args" + ".a" * 5000, "1" + "+1" * 5000):
        with pytest.raises(ExpressionError, match="not valid CEL") as raised:
            Expression(source)
        assert len(str(raised.value)) < 1000


def test_only_what_an_expression_reads_is_converted():
    assert value("args.b + 1", object()) == 2


def test_a_result_shows_text_data_and_ok():
    scope = {"r": Result(of_value('{"n": 2}'))}
    assert Expression("r.ok && r.data.n == 2 && r.text.startsWith('{')").holds(scope)
    assert Expression("r").evaluate(scope) == {"text": '{"n": 2}', "data": {"n": 2}, "ok": True}


def test_an_agent_cannot_pass_its_text_off_as_a_value_that_is_not_yet_known():
    with pytest.raises(NotYetKnown):
        value("args.a == 'x'", UNKNOWN)
    assert value("args.a == 'x'", UNKNOWN.encode().decode()) is False


def test_every_function_that_is_suggested_exists():
    forms = ["F(x)", "F(x, x)", "F(x.y)", "x.F()", "x.F(x)", "x.F(x, x)"]
    for name in advice.FUNCTIONS:
        assert any(parses_and_checks(form.replace("F", name)) for form in forms), name
    assert "whether it is `abs(x)` or `x.abs()`" in Expression("x.abs()").problems(["x"])[0]


def parses_and_checks(source):
    try:
        return not Expression(source).problems(["x"])
    except ExpressionError:
        return False
