"""Every function of CEL and of the extensions that the manual lists can be loaded and run."""

import pytest

from cutonce.policy.expressions import Expression, ExpressionError

TRUTHS = {
    "standard": r"""
        size('ab') == 2 && [1].size() == 1 && 1 in [1] && has({'a': 1}.a) && type(1) == int && dyn(1) == 1
        'abc'.contains('b') && 'abc'.startsWith('a') && 'abc'.endsWith('c') && 'a'.matches('a') && matches('a', 'a')
        [1].all(x, x > 0) && [1].exists(x, x > 0) && [1, 2].exists_one(x, x > 1)
        [1, 2].map(x, x > 1, x * 2) == [4] && [1, 2].filter(x, x > 1) == [2]
        int('1') == 1 && uint(1) == 1u && double('1.5') == 1.5 && string(1) == '1' && bytes('a') == b'a' && bool('true')
        cel.bind(t, timestamp('2024-02-03T04:05:06.007Z'), [t.getFullYear(), t.getMonth(), t.getDate()] == [2024, 1, 3])
        cel.bind(t, timestamp('2024-02-03T04:05:06Z'), [t.getDayOfMonth(), t.getDayOfWeek()] == [2, 6])
        cel.bind(t, timestamp('2024-02-03T04:05:06Z'), [t.getDayOfYear(), t.getHours('+01:00')] == [33, 5])
        cel.bind(t, timestamp('2024-02-03T04:05:06.007Z'), [t.getSeconds(), t.getMilliseconds()] == [6, 7])
        (duration('1h') + duration('30m')).getMinutes() == 90
    """,
    "strings": r"""
        'abc'.charAt(1) == 'b' && 'abab'.indexOf('b') == 1 && 'abab'.lastIndexOf('b') == 3
        'abab'.indexOf('b', 2) == 3 && 'abab'.lastIndexOf('b', 2) == 1
        'aB'.lowerAscii() == 'ab' && 'aB'.upperAscii() == 'AB' && ' a '.trim() == 'a'
        'aa'.replace('a', 'b') == 'bb' && 'aa'.replace('a', 'b', 1) == 'ba'
        'a,b,c'.split(',') == ['a', 'b', 'c'] && 'a,b,c'.split(',', 2) == ['a', 'b,c']
        'abc'.substring(1) == 'bc' && 'abc'.substring(1, 2) == 'b'
        ['a', 'b'].join() == 'ab' && ['a', 'b'].join('-') == 'a-b'
        '%s is %d, %.1f'.format(['a', 1, 0.5]) == 'a is 1, 0.5'
        strings.quote('a') == '"a"'
        'abc'.reverse() == 'cba'
    """,
    "lists": r"""
        [1, 1, 2].distinct() == [1, 2] && lists.range(2) == [0, 1] && [1, 2].reverse() == [2, 1]
        [[1], [2]].flatten() == [1, 2] && [[[1]]].flatten(2) == [1] && [1, 2, 3].slice(1, 2) == [2]
        [2, 1].sort() == [1, 2] && [1, 2].sortBy(x, -x) == [2, 1]
    """,
    "sets": "sets.contains([1, 2], [1]) && sets.equivalent([1, 1], [1]) && sets.intersects([1], [1, 2])",
    "math": r"""
        math.greatest(1, 2, 3) == 3 && math.least([1, 2]) == 1 && math.abs(-1) == 1 && math.sign(-2) == -1
        math.ceil(1.2) == 2.0 && math.floor(1.8) == 1.0 && math.round(1.5) == 2.0 && math.trunc(1.8) == 1.0
        [math.ceil(2), math.floor(2), math.round(2), math.trunc(2)] == [2.0, 2.0, 2.0, 2.0]
        math.sqrt(4) == 2.0 && math.isFinite(1.0) && !math.isInf(1.0) && !math.isNaN(1.0)
        math.bitAnd(3, 1) == 1 && math.bitOr(2, 1) == 3 && math.bitXor(3, 1) == 2 && math.bitNot(0) == -1
        math.bitShiftLeft(1, 2) == 4 && math.bitShiftRight(4, 2) == 1
    """,
    "regex": r"""
        regex.replace('aa', 'a', 'b') == 'bb' && regex.replace('aa', 'a', 'b', 1) == 'ba'
        regex.extract('a1', '[0-9]').value() == '1' && regex.extractAll('1a2', '[0-9]') == ['1', '2']
    """,
    "encoders": "base64.encode(b'a') == 'YQ==' && base64.decode('YQ==') == b'a'",
    "optionals": r"""
        optional.of(1).hasValue() && !optional.none().hasValue() && !optional.ofNonZeroValue(0).hasValue()
        optional.none().or(optional.of(1)).value() == 1 && {'a': 1}.?b.orValue(2) == 2 && [1][?3].orValue(0) == 0
        optional.of(1).optMap(x, x + 1).value() == 2 && optional.of(1).optFlatMap(x, optional.of(x)).value() == 1
        {?'a': optional.none(), 'b': 1} == {'b': 1} && [?optional.none(), 1] == [1]
        [1, 2].first().value() == 1 && [1, 2].last().value() == 2
        optional.unwrap([optional.of(1), optional.none()]) == [1]
        [optional.of(1), optional.none()].unwrapOpt() == [1]
    """,
    "two variables": r"""
        {'a': 1}.all(k, v, v == 1) && [5].exists(i, v, i == 0) && [5, 6].existsOne(i, v, v > 5)
        [5, 6].transformList(i, v, i + v) == [5, 7] && [5, 6].transformList(i, v, i > 0, v) == [6]
        {'a': 1}.transformMap(k, v, v + 1) == {'a': 2} && {}.transformMap(k, v, v) == {}
        [5, 6].transformMap(i, v, v > 5, [i, v]) == {1: [1, 6]} && {'a': 1}.transformMap(k, v, null) == {'a': null}
        {'a': 1}.transformMap(k, v, v > 0 ? '),.transformMap(' : '') == {'a': '),.transformMap('}
        {'a': {'b': 1}}.transformMap(k, v, v.transformMap(j, w, k + j)).transformMap(k, v, v.b) == {'a': 'ab'}
        {'a': 'b'}.transformMapEntry(k, v, {v: k}) == {'b': 'a'}
        ['a', 'b'].transformMapEntry(i, v, i > 0, {v: i}) == {'b': 1}
        size(lists.range(2000).transformMap(i, v, v)) == 2000
    """,
}


@pytest.mark.parametrize("source", [line.strip() for each in TRUTHS.values() for line in each.strip().splitlines()])
def test_it_loads_and_holds(source):
    expression = Expression(source)
    assert (expression.problems([]), expression.holds({})) == ([], True)


def test_a_map_cannot_be_built_with_one_key_twice():
    with pytest.raises(ExpressionError, match="one key twice"):
        Expression("[1, 2].transformMapEntry(i, v, {'a': v})").evaluate({})
