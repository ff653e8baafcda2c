"""`cutonce compare`."""

import itertools
import json
import random
from fractions import Fraction
from math import comb
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from cutonce.cli import main
from cutonce.insight.compare.findings import fisher, permutation

CSV = "task,passed,coût\nun,true,1.5\ndeux,FALSE,2\ntrois,1,\n"


def compare(a, b, *flags, suffix="jsonl"):
    for name, content in (("a", a), ("b", b)):
        content = "".join(json.dumps(row) + "\n" for row in content) if isinstance(content, list) else content
        Path(f"{name}.{suffix}").write_bytes(content.encode() if isinstance(content, str) else content)
    return CliRunner().invoke(main, ["compare", f"a.{suffix}", f"b.{suffix}", *flags], catch_exceptions=False)


def runs(passes, total):
    return [{"passed": i < passes} for i in range(total)]


def test_known_values():
    same = json.loads(compare(runs(45, 51), runs(44, 51), "--json").stdout)
    assert same == {"passed": {"a": 45 / 51, "b": 44 / 51, "change": pytest.approx(-1 / 51), "p": 1.0}}
    assert json.loads(compare(runs(3, 4), runs(1, 4), "--json").stdout)["passed"]["p"] == pytest.approx(34 / 70)


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.lists(st.booleans(), min_size=1, max_size=40))
def test_fisher_agrees_with_exact_arithmetic(a, b):
    passes = sum(a) + sum(b)
    ways = [comb(len(a), k) * comb(len(b), passes - k) for k in range(passes + 1)]
    assert fisher(a, b) == pytest.approx(sum(each for each in ways if each <= ways[sum(a)]) / sum(ways))


tenths = st.lists(st.integers(-9, 9).map(lambda n: Fraction(n, 10)), min_size=1, max_size=5)


@given(tenths, tenths, st.sampled_from([0, 1000]))
def test_a_small_permutation_test_agrees_with_exact_arithmetic(a, b, offset):
    def gap(group):
        return abs(sum(group) / len(a) - (sum(a + b) - sum(group)) / len(b))

    extreme = [gap(deal) >= gap(a) for deal in itertools.combinations(a + b, len(a))]
    floats = ([float(value + offset) for value in group] for group in (a, b))
    assert permutation(*floats, seed=0) == pytest.approx(sum(extreme) / len(extreme))


def test_a_sampled_permutation_test_is_close_and_repeatable():
    a, b = [1.0] * 20 + [0.0] * 10, [1.0] * 14 + [0.0] * 16
    p = permutation(a, b, seed=0)
    assert p == pytest.approx(fisher([bool(x) for x in a], [bool(x) for x in b]), abs=0.015)
    assert p == permutation(b[::-1], a, seed=0)


def test_the_readings():
    noise = random.Random(1)
    a = [run | {"id": f"t{i}", "tokens": noise.gauss(900, 50), "only": 1} for i, run in enumerate(runs(18, 20))]
    b = [run | {"id": f"t{i}", "tokens": noise.gauss(500, 50)} for i, run in enumerate(runs(17, 20))]
    done = compare(a, b)
    _, passed, tokens = (" ".join(line.split()) for line in done.stdout.splitlines())
    assert passed == "passed 18/20 17/20 -5.0 points 1.000 not distinguishable from noise"
    assert tokens.endswith("<0.001 lower in B")
    assert "`only` is left out" in done.stderr


def test_a_weak_result_among_several_columns_is_not_claimed():
    a, b = ([{"passed": True, "n": start + i} for i in range(4)] for start in (0, 10))
    assert "0.029  perhaps higher in B; could be chance among 2 columns" in compare(a, b).stdout


def test_a_file_as_people_save_it():
    saved = "\ufeff" + CSV.replace("\n", "\r\n\r\n").replace(",", ", ") + ",,\r\n"
    found = json.loads(compare(CSV, saved, "--json", suffix="csv").stdout)
    assert found == {
        "passed": {"a": 2 / 3, "b": 2 / 3, "change": 0, "p": 1},
        "coût": {"a": 1.75, "b": 1.75, "change": 0, "p": 1},
    }


@pytest.mark.parametrize(
    ("suffix", "text", "said"),
    [
        ("jsonl", '{"passed": true}\n\n{"passed": tru', "a.jsonl:3: This is not a JSON object"),
        ("jsonl", '{"passed": true}\n{"ok": true}', "a.jsonl:2: This run has no `passed`"),
        ("jsonl", '{"passed": null}', "a.jsonl:1: `passed` is null"),
        ("jsonl", '{"passed": true, "n": NaN}', "a.jsonl:1: `n` is NaN"),
        pytest.param("jsonl", "[" * 100_000, "a.jsonl:1: This is not a JSON object", id="deep"),
        pytest.param("csv", "passed\n" + "1\n" * 20_001, "a.csv:20002: A file may hold 20,000", id="long"),
        ("csv", "passed,n\ntrue,1\ntrue,n/a\n", 'a.csv:3: `n` is "n/a"'),
        ("csv", 'passed,n\ntrue,"1,200"\n', 'a.csv:2: `n` is "1,200"'),
        ("csv", "passed;n;s\ntrue;1.234;1,5\n", 'a.csv:2: `n` is "1.234"'),
        ("csv", "passed;n\ntrue;900\ntrue;1.200\n", 'a.csv:3: `n` is "1.200"'),
        ("csv", "Report\n\npassed,n\nperhaps,1\n", 'a.csv:4: `passed` is "perhaps"'),
        ("csv", "passed,n\ntrue,1,000\n", "a.csv:2: The heading has 2 cells, this row 3"),
        ("csv", "passed,n,n\ntrue,1,2\n", "a.csv:1: Two columns are named `n`"),
        ("csv", 'passed\n"true', "a.csv:2: This is not CSV"),
        ("csv", "passed\n", "a.csv holds no runs"),
        ("csv", CSV.encode("utf-16"), "a.csv is not UTF-8"),
    ],
)
def test_a_bad_row_is_named(suffix, text, said):
    done = compare(text, text, suffix=suffix)
    assert (done.exit_code, done.stdout, done.stderr[: len(said)]) == (2, "", said)


@pytest.mark.parametrize(
    "saved",
    [
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.upper(),
        "Tasks that passed\n# exported: today, by me\n\n" + CSV.replace(",", ";"),
        "\ufeffsep=;\r\n\r\n" + CSV.replace(",", ";").replace("1.5", "1,5").replace("passed", '"Passed"'),
    ],
)
def test_a_spreadsheet_from_any_country_gives_the_same_result(saved):
    expected = compare(CSV, CSV, "--json", suffix="csv").stdout
    assert [compare(*pair, "--json", suffix="csv").stdout for pair in [(CSV, saved), (saved, saved)]] == [expected] * 2


@pytest.mark.parametrize(
    ("cells", "mean"),
    [
        (("1 200", "800"), 1000),
        (("1\u202f200,5", "799,5"), 1000),
        (("1'200.5", "799.5"), 1000),
        (("1.250", "2.750"), 2),
    ],
)
def test_a_number_that_has_one_meaning_is_read(cells, mean):
    text = "passed;n\n" + "".join(f"true;{cell}\n" for cell in cells)
    assert json.loads(compare(text, text, "--json", suffix="csv").stdout)["n"]["a"] == mean


def test_columns_are_matched_whatever_their_case():
    done = compare("passed\tTokens\n1\t2\n", "PASSED\tTOKENS\n1\t3\n", "--json", suffix="tsv")
    assert json.loads(done.stdout)["Tokens"]["change"] == 1
