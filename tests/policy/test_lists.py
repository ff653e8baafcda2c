import pytest

from cutonce.policy.expressions import Expression, ExpressionError

ROWS = [{"id": "a", "to": "b"}, {"id": "b", "to": None}, {"id": "a", "to": "c"}]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("pluck(rows, 'to')", ["b", None, "c"]),
        ("unique([1, true, 1.0, '1', [1], [true], {'a': 1}, {'a': 1}])", [1, True, "1", [1], [True], {"a": 1}]),
        ("unique(rows, 'id')", ROWS[:2]),
        ("intersect([3, 1, 2, 3], [2, 3])", [3, 2, 3]),
        ("intersect(rows, [{'to': 'c', 'id': 'a'}])", ROWS[2:]),
        ("whereIn(rows, ['id', 'to'], ['b'])", ROWS[:2]),
        ("pluck(leftJoin([{'n': 'a'}, {'n': 'z'}], 'n', rows, 'id'), 'right')", [ROWS[::2], []]),
        ("zip([1], ['a\\x00'])", [{"left": 1, "right": "a\0"}]),
        ("size(intersect(many, unique(many + many)))", 20_000),
    ],
)
def test_values(source, value):
    assert Expression(source).evaluate({"rows": ROWS, "many": list(range(20_000))}) == value


@pytest.mark.parametrize(("source", "said"), [("pluck([1], 'id')", "no field `id`"), ("zip([1], [])", "1 and 0 items")])
def test_errors(source, said):
    with pytest.raises(ExpressionError, match=said):
        Expression(source).evaluate({})
