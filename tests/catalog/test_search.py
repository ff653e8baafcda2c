import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutonce.catalog.search import ToolIndex

TOOLS = [
    {"name": "issueListComments", "description": "Shows a thread."},
    {"name": "repos.delete-file", "description": "Takes a file away."},
    {"name": "repos.delete", "description": "Deletes a repository. " + "This cannot be undone. " * 50},
    {"name": "getHTTPStatus", "inputSchema": {"properties": {"hostName": {}}}},
    {"name": "menu", "description": "Prices at the café."},
    {"name": "to", "description": None, "inputSchema": []},
]
INDEX = ToolIndex(TOOLS)


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("listing the comment", "issueListComments"),
        ("http", "getHTTPStatus"),
        ("host", "getHTTPStatus"),
        ("remove repo", "repos.delete"),
        ("delete_file", "repos.delete-file"),
        ("cafe\u0301", "menu"),
        ("CAFE", "menu"),
        ("to", "to"),
        ('NOT "thread* AND (words:', "issueListComments"),
    ],
)
def test_best_match(query, name):
    assert INDEX.search(query, 1) == [name]


@pytest.mark.parametrize(
    ("query", "name"), [("list open issues", "list_issues"), ("comment on an issue", "create_issue_comment")]
)
def test_a_verb_comes_first_or_is_implied(query, name):
    names = ["create_issue", "list_issue_events", "list_issues", "delete_issue_comment", "create_issue_comment"]
    assert ToolIndex([*TOOLS, *({"name": each} for each in names)]).search(query, 1) == [name]


def test_no_match_is_no_result():
    assert INDEX.search("weather", 5) == INDEX.search(" ", 5) == ToolIndex([]).search("file", 5) == []


@given(st.text(st.characters(exclude_categories=[])) | st.text("\"'*^:(){}-+ \0ANDORfile"), st.integers(0, 3))
def test_any_text_is_a_query(query, limit):
    found = INDEX.search(query, limit)
    assert len(set(found)) == len(found) <= limit
