"""`${{ }}` in the policy's own text, and never in data."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutonce.policy.expressions import UNKNOWN
from cutonce.policy.templates import Template, TemplateError

TEXT = st.lists(st.sampled_from(["${{", "}}", "{", "}", "$", "'", '"', "\\", "\0", "\n", " ", "é", "args", "//"])).map(
    "".join
)
PLAIN = TEXT.filter(lambda text: "${{" not in text)


def values(text):
    scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e9, 1e9) | text
    return st.recursive(
        scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3), max_leaves=6
    )


@given(values(PLAIN))
def test_a_value_without_holes_is_itself(value):
    assert Template(value).render({}) == value


@given(values(TEXT))
def test_one_hole_keeps_any_value_whole_and_unevaluated(value):
    rendered = Template({"passed": "${{ args }}", "through CEL": "${{ [args][0] }}"}).render({"args": value})
    assert [json.dumps(each, sort_keys=True) for each in rendered.values()] == [json.dumps(value, sort_keys=True)] * 2


@given(PLAIN, TEXT, PLAIN)
def test_holes_in_a_text_interpolate_once(before, data, after):
    template = Template(before + "<${{ a }}|${{ a + '' }}>" + after)
    assert template.render({"a": data}) == f"{before}<{data}|{data}>{after}"


@given(TEXT)
def test_a_hole_ends_past_the_braces_in_its_own_strings_and_maps(text):
    assert Template("${{ {'k': {'j': " + json.dumps(text) + "}}}}").render({}) == {"k": {"j": text}}


@given(TEXT)
def test_any_text_parses_or_is_refused(text):
    try:
        assert bool(Template(text).holes) == ("${{" in text)
    except TemplateError as error:
        assert [at for at, _ in error.problems] == [()]


def test_other_values_interpolate_as_json():
    assert Template("${{ 1 }} ${{ true }} ${{ null }} ${{ ['é'] }}").render({}) == '1 true null ["é"]'


def test_every_broken_hole_is_found():
    with pytest.raises(TemplateError) as raised:
        Template({"a": ["${{ 1 + }}", "${{ 1 }}"], "b": "${{ 1"})
    assert [at for at, _ in raised.value.problems] == [("a", 0), ("b",)]


def test_what_needs_a_later_result_is_unknown():
    template = Template({"id": "id-${{ made.data.id }}", "n": "${{ args.n }}"})
    assert template.render({"args": {"n": 1}}, {"made"}) == {"id": UNKNOWN, "n": 1}
