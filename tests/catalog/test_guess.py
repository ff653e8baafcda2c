import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutonce.catalog.guess.calls import additions, by_call
from cutonce.catalog.guess.guess import guess

READ_ONLY = {"readOnlyHint": True}
TEXT = {"type": "string"}


def risk(name, description="", hints=None, /, **arguments):
    schema = {"type": "object", "properties": arguments}
    return guess({"name": name, "description": description, "annotations": hints, "inputSchema": schema}).risk


def about(description):
    return TEXT | {"description": description}


NAMES = {
    "read": """get_user getUser GetUser GET_USER get-user users.get acme:users/get listAPIKeys issueListIssues
        get_workflow_run repoGetRelease get_merge_request list_deleted_items get_settings search_posts
        describe_deployment list_addresses get_checkout_session find_and_count find_duplicate think""",
    "reversible": "create_issue issueCreateComment addLabel append_note getOrCreateUser list_add fork_repo",
    "destructive": """repoDelete DELETE_USER delete_list list_delete search_replace find_and_delete read_write_file
        get_then_purge mark_as_read checkout check_in check_out_book create_or_update_file create_payment
        create_refund sendEmail unassign_user reopen_ticket query_run list_update frobnicate 削除 get_delete_status""",
}


@pytest.mark.parametrize(("name", "expected"), [(name, key) for key, text in NAMES.items() for name in text.split()])
def test_a_name_alone(name, expected):
    assert risk(name) == expected


@pytest.mark.parametrize(
    ("name", "description", "expected"),
    [
        ("zcard", "Returns the size of a sorted set.", "read"),
        ("weather", "Use this tool to look up a forecast.", "read"),
        ("release_list", "List releases.", "read"),
        ("get_delete_status", "Gets the state of a deletion.", "read"),
        ("server_health", "Liveness of the server.", "read"),
        ("find_files", "Run a search. It does not modify or delete anything.", "read"),
        ("get_page", "Get a page before you edit or delete it.", "read"),
        ("get_alert", "Show an alert. Accepts an alert id.", "read"),
        ("list_rules", "List build and deploy rules.", "read"),
        ("list_staff_leave", "Lists the days off.", "read"),
        ("return_items", "Return some items of an order.", "destructive"),
        ("flag_post", "Report a post.", "destructive"),
        ("create_space", "Creates a space, which is billed by the hour.", "destructive"),
        ("next_job", "Return and remove the first job.", "destructive"),
        ("fetch_mail", "Fetches new mail and marks it as read.", "destructive"),
        ("get_secret", "Shows a secret. This also deletes it.", "destructive"),
        ("get_slot", "Reserves a slot.", "destructive"),
        ("get_ready", "Runs the migration and drops the old tables.", "destructive"),
        ("read_next", "Read messages from a queue.", "destructive"),
        ("get_next", "Get a message from a queue.", "destructive"),
        ("get_depth", "Get the number of messages in a queue.", "read"),
        ("jumble_list", "Jumbles a list.", "destructive"),
        ("create_file", "Creates a file. An existing one is overwritten.", "destructive"),
        ("create_build", "Trigger a new build.", "destructive"),
        ("rotate_key", "Returns the new key.", "destructive"),
    ],
)
def test_a_description_can_vouch_for_a_name_or_give_it_away(name, description, expected):
    assert risk(name, description) == expected


@pytest.mark.parametrize(
    ("name", "hints", "expected"),
    [
        ("frobnicate", READ_ONLY, "read"),
        ("merge_request_get", READ_ONLY, "read"),
        ("notifyGetList", READ_ONLY, "read"),
        ("ci_download_logs_for_workflow_run", READ_ONLY, "read"),
        ("generate_share_link", READ_ONLY, "read"),
        ("download_stop", READ_ONLY, "destructive"),
        ("request_refund", READ_ONLY, "destructive"),
        ("generate_refund", {"destructiveHint": False}, "destructive"),
        ("power_off_host", {"destructiveHint": False}, "destructive"),
        ("resize_volume", {"destructiveHint": False}, "destructive"),
        ("resize_window", {"destructiveHint": False}, "reversible"),
        ("repoDelete", READ_ONLY, "destructive"),
        ("logoutUser", READ_ONLY, "destructive"),
        ("run_job", READ_ONLY, "destructive"),
        ("getOrCreateUser", READ_ONLY, "reversible"),
        ("get_user", {"readOnlyHint": False}, "destructive"),
        ("get_user", {"destructiveHint": True}, "destructive"),
        ("create_user", {"destructiveHint": True}, "destructive"),
        ("get_user", READ_ONLY | {"destructiveHint": True}, "read"),
        ("frobnicate", READ_ONLY | {"destructiveHint": True}, "destructive"),
        ("frobnicate", {"readOnlyHint": "true"}, "destructive"),
        ("update_title", {"destructiveHint": False}, "reversible"),
        ("send_email", {"destructiveHint": False}, "destructive"),
    ],
)
def test_a_hint_counts_unless_the_name_contradicts_it(name, hints, expected):
    assert risk(name, "", hints) == expected


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read_rows", {"sql": TEXT}),
        ("read_rows", {"sqlText": {}}),
        ("read_rows", {"query": about("A SELECT statement in SQL")}),
        ("query", {"query": TEXT}),
        ("query_database", {"query": about("Natural language query")}),
        ("get_graph", {"q": about("Cypher to run")}),
        ("inspect_page", {"function": about("JavaScript")}),
        ("calculate", {"code": TEXT}),
        ("get_output", {"commands": {"type": "array", "items": TEXT}}),
        ("get_output", {"request": {"type": "object", "properties": {"shellCommand": TEXT}}}),
        ("tabs", {"action": {"enum": ["list", "close"]}}),
        ("tabs", {"action": {"anyOf": [{"const": "list"}, {"const": "select"}]}}),
        ("tabs", {"action": TEXT}),
        ("fetch", {"method": {"enum": ["GET", "POST"]}}),
        ("get_screenshot", {"filename": about("File to save the image to")}),
        ("get_report", {"outputPath": TEXT}),
        ("get_mail", {"markAsRead": {"type": "boolean"}}),
    ],
)
def test_an_open_ended_tool_is_never_a_read(name, arguments):
    assert risk(name, "", READ_ONLY, **arguments) == "destructive"


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("create_instances", [], "destructive"),
        ("cluster_create", [], "destructive"),
        ("create_store", ["name", "instanceType"], "destructive"),
        ("create_store", ["name", "region"], "destructive"),
        ("create_contact", ["street", "region"], "reversible"),
        ("create_subscription", [], "destructive"),
        ("create_cluster_tag_note", [], "reversible"),
        ("add_comment_to_job", [], "reversible"),
    ],
)
def test_a_creation_that_costs_money(name, arguments, expected):
    assert risk(name, **dict.fromkeys(arguments, TEXT)) == expected


@pytest.mark.parametrize(
    ("name", "description", "arguments", "expected"),
    [
        ("update_page", "", ["id", "newContent"], "destructive"),
        ("set_page_content", "", ["id", "value"], "destructive"),
        ("page", "Edit a page.", ["markdown"], "destructive"),
        ("update_page", "It will replace the entire page.", ["blocks"], "destructive"),
        ("update_page", "", ["title", "content_type"], "reversible"),
        ("create_page", "Create a page and save it.", ["content"], "reversible"),
    ],
)
def test_no_hint_excuses_overwriting_content(name, description, arguments, expected):
    assert risk(name, description, {"destructiveHint": False}, **dict.fromkeys(arguments, TEXT)) == expected


@pytest.mark.parametrize(
    ("name", "description", "drafted"),
    [
        ("insert_image", "Place an image at a cell.", "reversible"),
        ("create_card", "Create a card and set its title.", "reversible"),
        ("add_card", "Place a card and archive the others.", "destructive"),
        ("add_variable", "Set a variable, overwriting its value.", "destructive"),
        ("create_bid", "Place a bid.", "destructive"),
        ("variable", "Set a variable.", "destructive"),
    ],
)
def test_only_a_draft_overlooks_how_an_addition_is_worded(name, description, drafted):
    assert guess({"name": name, "description": description}, drafting=True).risk == drafted
    assert risk(name, description) == "destructive"


def test_choices_are_found_behind_a_reference():
    schema = {"properties": {"op": {"$ref": "#/$defs/Op"}}, "$defs": {"Op": {"enum": ["get", "purge"]}}}
    found = guess({"name": "cache", "inputSchema": schema, "annotations": READ_ONLY})
    assert found == ("destructive", "its `op` argument can be `purge`")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("search_docs", {"query": about("Keywords, such as PostgreSQL")}),
        ("search_code", {"q": TEXT}),
        ("get_country", {"code": about("ISO 3166"), "zipCode": TEXT}),
        ("get_issue", {"method": {"enum": ["get", "get_comments", "get_workflow_run_usage"]}}),
        ("get_coupon", {"code": TEXT}),
        ("list_audit_events", {"action": about("Filter by action")}),
        ("list_events", {"action": about("Returns events with this action")}),
        ("read_file", {"path": about("The file to read")}),
        ("list_rows", {"remove_duplicates": {"type": "boolean"}}),
    ],
)
def test_arguments_that_only_look_open_ended(name, arguments):
    assert risk(name, **arguments) == "read"


KEYS = st.sampled_from("properties items anyOf enum const type description $ref $defs action sql query code".split())
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


@given(st.text(min_size=1), st.text() | JUNK, JUNK, JUNK)
def test_any_definition_gets_a_guess_and_a_deletion_is_never_excused(name, description, argument, hints):
    definition = {"description": description, "annotations": hints, "inputSchema": {"properties": {name: argument}}}
    assert guess(definition | {"name": name}).reason
    if each_call := by_call(definition | {"name": name}):
        assert each_call({name: hints}).risk in each_call.risks
    assert not additions(definition | {"name": f"delete_or_manage_{name}"})
    assert by_call(definition | {"name": f"delete_{name}"}) is None
    assert guess(definition | {"name": f"delete_{name}"}).risk == "destructive"
