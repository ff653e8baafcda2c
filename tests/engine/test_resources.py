"""A resource gives its write tools a true preview and an undo, and a wrong one never ends in a false "Undone"."""

import asyncio
import copy
import json

import pytest

from cutonce.calls.caller import LOCAL, Caller
from cutonce.policy.states import patched
from tests.support.fake import Fake, ToolError
from tests.support.harness import EXAMPLES
from tests.support.processes import cutonce, eventually

CRM = (EXAMPLES / "crm.yaml").read_text()
LATE = "(known after apply)"
START = {7: {"id": 7, "name": "Ada", "tier": "free"}, 8: {"id": 8, "name": "Bo", "tier": None}}


class Crm(Fake):
    def __init__(self):
        super().__init__()
        self.rows = copy.deepcopy(START)
        for each in (self.get_customer, self.add_customer, self.update_customer, self.delete_customer):
            self.tool(each)

    def get_customer(self, id: int):
        if id not in self.rows:
            raise ToolError("customer not found")
        return {"customer": self.rows[id] | {"updatedAt": len(self.calls)}}

    def add_customer(self, name: str, tier: str = "free"):
        id = max(self.rows) + 1
        self.rows[id] = {"id": id, "name": name, "tier": tier}
        return {"id": id}

    def update_customer(self, id: int, name: str = "", tier: str = ""):
        self.rows[id] |= {field: each for field, each in (("name", name), ("tier", tier)) if each}
        return {}

    def delete_customer(self, id: int):
        del self.rows[id]
        return {}


@pytest.fixture
async def crm(host):
    return await host(Crm(), "CRM_URL")


def change(resource, action, before, after):
    return {"resource": resource, "action": action, "before": before, "after": after}


def with_update(entry):
    return CRM.replace("update: crm.update_customer", f"update: {entry}")


async def run(proxy, tool, /, **args):
    """Returns the preview, and what applying it answered."""
    plan = await proxy.call(tool, **args)
    assert plan["status"] == "planned", plan
    result = await proxy.result("apply", planId=plan["planId"])
    answer = json.loads(result["content"][0]["text"])
    return plan, {"planId": result.get("_meta", {}).get("cutonce/planId"), **answer}


async def undo(proxy, answer):
    return await proxy.apply("undo", planId=answer["planId"])


async def test_an_update_costs_one_read_to_preview_and_two_to_apply(crm, guard):
    proxy = await guard(CRM)
    plan, _ = await run(proxy, "update_customer", id=7, name="Ada", tier="gold")
    assert plan["changes"] == [change("customer/7", "update", {"tier": "free"}, {"tier": "gold"})]
    assert [name for name, _ in crm.calls] == ["get_customer", "get_customer", "update_customer", "get_customer"]


async def test_an_undo_puts_back_only_its_own_fields_and_can_be_undone(crm, guard):
    proxy = await guard(CRM)
    _, done = await run(proxy, "update_customer", id=7, tier="gold")
    crm.rows[7]["name"] = "Ada L."
    undone = await undo(proxy, done)
    assert undone["changes"] == [change("customer/7", "update", {"tier": "gold"}, {"tier": "free"})]
    assert crm.called("update_customer")[-1] == {"id": 7, "tier": "free"}
    assert crm.rows[7] == {"id": 7, "name": "Ada L.", "tier": "free"}
    assert (await cutonce("undo", undone["planId"], "-c", proxy.path, "--yes")).returncode == 0
    assert crm.rows[7]["tier"] == "gold"
    [redone] = await proxy.ledger.steps((await proxy.ledger.plans.undoing(undone["planId"])).id)
    assert redone.changes == [change("customer/7", "update", {"tier": "free"}, {"tier": "gold"})]


async def test_an_undo_leaves_a_field_that_someone_else_has_changed(crm, guard):
    proxy = await guard(CRM)
    _, done = await run(proxy, "update_customer", id=7, tier="gold")
    crm.rows[7]["tier"] = "team"
    assert "customer/7 has changed since, in tier" in (await proxy.call("undo", planId=done["planId"]))["reason"]
    assert crm.rows[7]["tier"] == "team"


async def test_a_plan_goes_stale_only_if_its_own_fields_change(crm, guard):
    proxy = await guard(CRM)
    plan = await proxy.call("update_customer", id=7, tier="gold")
    crm.rows[7]["tier"] = "team"
    again = await proxy.call("apply", planId=plan["planId"])
    assert (again["status"], crm.rows[7]["tier"]) == ("stale", "team")
    crm.rows[7]["name"] = "Ada L."
    await proxy.result("apply", planId=again["planId"])
    assert crm.rows[7]["tier"] == "gold"


async def test_a_creation_is_deleted_only_while_it_is_as_it_was_made(crm, guard):
    proxy = await guard(CRM)
    plan, first = await run(proxy, "add_customer", name="Cy")
    assert plan["changes"] == [change(f"customer/{LATE}", "create", None, {"name": "Cy"})]
    _, second = await run(proxy, "add_customer", name="Di")
    crm.rows[10]["tier"] = "gold"
    assert "has changed since" in (await proxy.call("undo", planId=second["planId"]))["reason"]
    assert (await undo(proxy, first))["status"] == "applied"
    assert sorted(crm.rows) == [7, 8, 10]


@pytest.mark.parametrize(
    ("policy", "tool", "args", "why"),
    [
        (CRM, "delete_customer", {"id": 7}, "no tool puts a `customer` back"),
        (CRM, "update_customer", {"id": 8, "tier": "gold"}, "cannot be given the old `tier`"),
        (CRM, "update_customer", {"id": 7}, "names no field"),
        (
            CRM.replace("[updatedAt]", "[updatedAt, tier]"),
            "update_customer",
            {"id": 7, "tier": "a"},
            "`tier` is not known",
        ),
        (CRM.replace("    delete: crm.delete_customer\n", ""), "add_customer", {"name": "Cy"}, "no tool deletes"),
        (
            with_update("{call: crm.update_customer, fields: [name]}"),
            "update_customer",
            {"id": 7, "tier": "a"},
            "`tier` back",
        ),
        (
            with_update("{call: crm.update_customer, fields: {tier: id}}"),
            "update_customer",
            {"id": 7, "tier": "a"},
            "of the key",
        ),
        (
            with_update("{call: crm.update_customer, noUndo: mail goes out}"),
            "update_customer",
            {"id": 7, "tier": "a"},
            "mail",
        ),
    ],
    ids=range(8),
)
async def test_a_write_with_no_undo_needs_a_person_and_says_why(crm, guard, policy, tool, args, why):
    answer = await (await guard(policy)).call(tool, **args)
    assert answer["status"] == "needs_approval"
    assert why in answer["notice"]


async def test_a_masked_value_is_never_written_back(crm, guard):
    crm.rows[7]["name"] = "********"
    assert "looks masked" in (await (await guard(CRM)).call("update_customer", id=7, name="x"))["notice"]


@pytest.mark.parametrize(
    ("more", "update", "delete"),
    [
        ("rules: [{tools: crm.update_*, risk: destructive}]", "needs_approval", "needs_approval"),
        ("rules: [{tools: crm.delete_*, risk: reversible}]", "planned", "planned"),
        ("rules: [{tools: crm.delete_*, gate: confirm}]", "planned", "needs_confirmation"),
        ("rules: [{tools: crm.get_*, risk: read}]\nunlisted: deny", "planned", "needs_approval"),
        ("rules: [{tools: crm.get_*, risk: read}]\nunlisted: destructive", "planned", "needs_approval"),
        (
            "tools: {crm.update_customer: {destructiveWhen: before.tier != after.tier}}",
            "needs_approval",
            "needs_approval",
        ),
    ],
)
async def test_rules_come_first(crm, guard, more, update, delete):
    proxy = await guard(CRM, more)
    assert (await proxy.call("update_customer", id=7, tier="gold"))["status"] == update
    assert (await proxy.call("delete_customer", id=7))["status"] == delete


@pytest.mark.parametrize("answer", ["error", "Rate limit exceeded", ""])
async def test_a_failed_read_is_never_a_value(crm, guard, answer):
    crm.fail("get_customer") if answer == "error" else crm.tool(lambda id: answer, "get_customer")
    proxy = await guard(CRM.replace("    value: result.data.customer\n", ""))
    found = await proxy.call("update_customer", id=7, tier="gold")
    assert (found["status"], crm.rows) == ("failed", START)
    assert "`crm.get_customer` gave no customer" in found["reason"]


async def test_an_absent_thing_fails_in_the_preview(crm, guard):
    answer = await (await guard(CRM)).call("update_customer", id=1, tier="gold")
    assert (answer["status"], answer["reason"]) == ("failed", "`customer/1` does not exist.")


async def test_a_failing_expression_names_its_line(crm, guard):
    proxy = await guard(CRM.replace("data.customer", "data.client"))
    line = next(i for i, each in enumerate(CRM.splitlines(), 1) if "value:" in each)
    assert (await proxy.call("update_customer", id=7, tier="a"))["reason"].endswith(f"See {proxy.path.name}:{line}.")


async def test_an_undo_that_the_server_ignores_is_not_reported_as_done(crm, guard):
    crm.tool(lambda id, tier=None: crm.update_customer(id, tier=tier), "update_customer")
    proxy = await guard(CRM)
    crm.rows[7]["tier"] = ""
    _, done = await run(proxy, "update_customer", id=7, tier="gold")
    answer = await undo(proxy, done)
    assert answer["status"] == "needs_attention"
    assert "did not come back as it was, in tier" in answer["reason"]


async def test_a_resource_that_reads_another_thing_never_says_undone(crm, guard):
    proxy = await guard(CRM.replace("read: crm.get_customer", "read: {call: crm.get_customer, with: {id: 7}}"))
    _, done = await run(proxy, "update_customer", id=8, name="Bob")
    assert "never showed the write" in (await proxy.call("undo", planId=done["planId"]))["reason"]


async def test_a_wrong_key_never_deletes_another_thing(crm, guard):
    proxy = await guard(CRM.replace("result.data.id", "result.data.id - 2"))
    _, done = await run(proxy, "add_customer", name="Cy", tier="free")
    assert "did not show the new thing" in (await proxy.call("undo", planId=done["planId"]))["reason"]
    assert sorted(crm.rows) == [7, 8, 9]


@pytest.mark.parametrize(
    ("fault", "status"), [("error", "failed"), ("drop", "rolled_back"), ("swallow", "needs_attention")]
)
async def test_a_failed_write_is_read_back(crm, guard, fault, status):
    proxy = await guard(CRM)
    crm.fail("update_customer", fault)
    plan = await proxy.call("update_customer", id=7, tier="gold")
    answer = await proxy.proxy.call("apply", {"planId": plan["planId"]}, LOCAL)
    assert (answer.status, crm.rows) == (status, START)


SCRIPT = """
update_customer(id=7, tier="gold")
update_customer(id=7, name="Ada " + get_customer(id=7)["customer"]["tier"])
made = add_customer(name="Cy")
update_customer(id=made["id"], tier="team")
update_customer(id=7, tier="team")
"""


async def test_a_scripts_writes_chain_and_are_all_taken_back(crm, guard):
    proxy = await guard(CRM)
    plan, done = await run(proxy, "script", code=SCRIPT)
    assert plan["changes"] == [
        change("customer/7", "update", {"tier": "free"}, {"tier": "gold"}),
        change("customer/7", "update", {"name": "Ada"}, {"name": "Ada gold"}),
        change(f"customer/{LATE}", "create", None, {"name": "Cy"}),
        change(f"customer/{LATE}", "update", {"tier": LATE}, {"tier": "team"}),
        change("customer/7", "update", {"tier": "gold"}, {"tier": "team"}),
    ]
    assert done["changes"][3] == change("customer/9", "update", {"tier": "free"}, {"tier": "team"})
    assert ((await undo(proxy, done))["status"], crm.rows) == ("applied", START)


@pytest.mark.parametrize("at", [2, 3, 4])
async def test_a_failure_at_any_step_leaves_the_backend_as_it_was(crm, guard, at):
    proxy = await guard(CRM)
    crm.fail("update_customer", at=at)
    assert ((await run(proxy, "script", code=SCRIPT))[1]["status"], crm.rows) == ("rolled_back", START)


async def test_a_script_may_update_what_it_creates_under_a_key_that_it_foresees(crm, guard):
    proxy = await guard(CRM)
    _, done = await run(proxy, "script", code="add_customer(name='Cy')\nupdate_customer(id=9, tier='team')")
    assert (done["status"], crm.rows[9]["tier"]) == ("applied", "team")


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ("limits: {unaskedChanges: 2}", "planned"),
        ("limits: {unaskedChanges: 1}", "needs_approval"),
        ("limits: {unaskedChanges: 1}\nrules: [{tools: crm.update_*, gate: preview}]", "planned"),
    ],
)
async def test_many_changes_need_a_person_unless_a_rule_sets_the_gate(crm, guard, more, status):
    proxy = await guard(CRM, more)
    assert (await proxy.call("script", code="for i in (7, 8): update_customer(id=i, name='x')"))["status"] == status


async def test_a_redacted_field_is_restored_and_never_shown(crm, guard):
    proxy = await guard(CRM + "    redact: tier\n")
    plan, done = await run(proxy, "update_customer", id=7, tier="gold")
    undone = await undo(proxy, done)
    shown = await cutonce("show", done["planId"], "-c", proxy.path, "--json")
    seen = str([plan, undone, shown.stdout, await proxy.log()])
    assert ("gold" in seen, "free" in seen, crm.rows) == (False, False, START)


def set_field(crm):
    return lambda id, field, value: crm.rows[id].update({field: value}) or {}


def merge(crm):
    return lambda id, patch: crm.rows.update({id: patched(crm.rows[id], patch)}) or {}


FORMS = {
    "other names": (
        '{call: crm.edit, key: {id: "${{ args.who }}"}, fields: {level: tier, note: null}}',
        lambda crm: lambda who, note, level=None: crm.update_customer(who, tier=level),
        {"who": 7, "level": "gold", "note": "why"},
    ),
    "a required field": (
        "crm.edit",
        lambda crm: lambda id, name, tier=None: crm.update_customer(id, name, tier),
        {"id": 7, "name": "Ada", "tier": "gold"},
    ),
    "a body": (
        "{call: crm.edit, fields: body}",
        lambda crm: lambda id, body: crm.update_customer(id, **body),
        {"id": 7, "body": {"tier": "gold"}},
    ),
    "one of a tool's methods": (
        "{call: crm.edit, when: args.method == 'update', with: {method: update}}",
        lambda crm: lambda method, id, tier=None: crm.update_customer(id, tier=tier),
        {"method": "update", "id": 7, "tier": "gold"},
    ),
    "an action that another tool undoes": (
        """[{call: crm.edit, after: "${{ patched(before, {'tier': 'gold'}) }}"}, crm.update_customer]""",
        lambda crm: lambda id: crm.update_customer(id, tier="gold"),
        {"id": 7},
    ),
    "a field and a value": (
        """{call: crm.edit, after: "${{ patched(before, {args.field: args.value}) }}", undo: {call: crm.edit,
        with: {id: "${{ key.id }}", field: "${{ args.field }}", value: "${{ before[args.field] }}"}}}""",
        set_field,
        {"id": 7, "field": "tier", "value": "gold"},
    ),
    "a merge patch": (
        """{call: crm.edit, after: "${{ patched(before, args.patch) }}", undo: {call: crm.edit,
        with: {id: "${{ key.id }}", patch: "${{ patch }}"}}}""",
        merge,
        {"id": 7, "patch": {"tier": "gold"}},
    ),
}


@pytest.mark.parametrize("form", FORMS)
async def test_the_longer_forms_of_an_update(crm, guard, form):
    entry, tool, args = FORMS[form]
    crm.tool(tool(crm), "edit")
    proxy = await guard(with_update(entry))
    plan, done = await run(proxy, "edit", **args)
    assert plan["changes"] == [change("customer/7", "update", {"tier": "free"}, {"tier": "gold"})]
    assert crm.rows[7]["tier"] == "gold"
    assert ((await undo(proxy, done))["status"], crm.rows) == ("applied", START)


async def test_a_nested_change_shows_and_restores_only_what_differs(crm, guard):
    crm.tool(merge(crm), "edit")
    crm.rows[7]["spec"] = {"size": 1, "zone": "a"}
    proxy = await guard(with_update(FORMS["a merge patch"][0]))
    plan, done = await run(proxy, "edit", id=7, patch={"spec": {"size": 2, "new": True}})
    assert plan["changes"] == [
        change("customer/7", "update", {"spec": {"size": 1}}, {"spec": {"size": 2, "new": True}})
    ]
    crm.rows[7]["spec"]["zone"] = "b"
    await undo(proxy, done)
    assert crm.rows[7]["spec"] == {"size": 1, "zone": "b"}


READS = {
    "one read": "read: self.get\n    absent: result.text.startsWith('no such')\n    value: result.data.value",
    "two reads, one of a list": """read:
      - {id: all, call: self.keys, with: {}}
      - {when: key.key in all.data.keys, call: self.get}
    absent: result == null""",
}


@pytest.mark.parametrize("read", READS)
async def test_a_pack_puts_replaces_and_deletes_values(store, guard, tmp_path, read):
    pack = "rules: [{tools: self.keys, risk: read}]\nresources:\n  entry:\n    key: key\n    " + READS[read]
    (tmp_path / "pack.yaml").write_text(pack + "\n    put: self.put\n    delete: self.delete\n")
    proxy = await guard(
        'version: 1\nbuiltins: [apply, script, undo]\nbackends: {s: {url: "${S_URL}", pack: pack.yaml}}'
    )
    code = "put(key='a', value='x')\nput(key='new', value=[1])\ndelete(key='a')\ndelete(key='b')\nput(key='b', value=5)"
    plan, done = await run(proxy, "script", code=code)
    assert [each["action"] for each in plan["changes"]] == ["update", "create", "delete", "delete", "create"]
    assert store.data == {"new": [1], "b": 5, "c": 3}
    assert ((await undo(proxy, done))["status"], store.data) == ("applied", {"a": 1, "b": 2, "c": 3})


async def test_check_counts_previews_and_undos_and_explain_names_the_resource(crm, write_policy):
    path = write_policy(CRM)
    checked = await cutonce("check", "--strict", "-c", path)
    assert checked.stdout == "`crm` has 3 write tools: 3 with a preview, 2 with an undo.\nThe policy is good.\n"
    explained = await cutonce("explain", "delete_customer", '{"id": 7}', "-c", path)
    assert f"by    resources.customer.delete[0], at {path}:22" in explained.stdout


@pytest.mark.parametrize(
    ("old", "new", "line", "problem"),
    [
        ("key: [id]", "key: [id, org]", 16, "`crm.get_customer` has no argument `org`"),
        ("read: crm.get_customer", "read: crm.delete_customer", 16, "only reads can be called here"),
        ("result.data.customer", "reslt.data", 17, "Unknown name `reslt`"),
        ("absent:", "absnt:", 18, "Did you mean `absent`?"),
        ("key: {id:", "key: {idd:", 20, "has no `idd`"),
        ("call: crm.add_customer,", "call: crm.add_customer, feilds: x,", 20, "Did you mean `fields`?"),
        ("update: crm.update_customer", "update: crm.updat_customer", 21, "There is no tool"),
        ("update: crm.update_customer", "update: {call: crm.update_customer, fields: body}", 21, "no argument `body`"),
        ("update: crm.update_customer", "update: {call: crm.update_customer, fields: 3}", 21, "`fields` must be"),
        ("[updatedAt]", "[3]", 19, "`ignore` must be"),
        ("delete: crm.delete_customer", "delete: [3]", 22, "must be a mapping"),
    ],
)
async def test_check_names_a_mistake_at_its_line(crm, write_policy, old, new, line, problem):
    path = write_policy(CRM.replace(old, new))
    errors = (await cutonce("check", "-c", path)).stderr.splitlines()
    assert any(each.startswith(f"{path}:{line}:") and problem in each for each in errors), errors


async def test_a_rewind_takes_back_a_sessions_writes_to_one_thing(crm, guard):
    proxy, caller = await guard(CRM, "gates: {reversible: allow}"), Caller("agent", session="s1")
    await proxy.result("add_customer", caller, name="Cy")
    for id, tier in [(9, "gold"), (7, "gold"), (9, "team"), (7, "team")]:
        await proxy.result("update_customer", caller, id=id, tier=tier)
    await proxy.log()
    assert crm.rows[9]["tier"] == "team"
    done = await cutonce("rewind", "-c", proxy.path, "--yes")
    assert (done.returncode, crm.rows) == (0, START), done.stderr


async def test_writes_to_other_things_do_not_wait(crm, guard):
    proxy = await guard(CRM, "gates: {reversible: allow}\nlimits: {lockWait: 50ms}")
    crm.fail("update_customer", held := asyncio.Event())
    first = asyncio.create_task(proxy.call("update_customer", id=7, name="x"))
    await eventually(lambda: crm.called("update_customer"))
    for id in (7, 8):
        await proxy.call("update_customer", id=id, name="y")
    assert [each["name"] for each in crm.rows.values()] == ["Ada", "y"]
    held.set()
    await first


async def test_a_key_that_spells_an_unknown_value_is_still_read(store, guard):
    resource = "resources: {entry: {key: key, read: s.get, put: s.put}}"
    store.data[LATE] = 1
    proxy = await guard('version: 1\nbackends: {s: {url: "${S_URL}"}}', resource)
    assert (await proxy.call("put", key=LATE, value=2))["changes"][0]["before"] == {"value": 1}


@pytest.mark.parametrize(
    ("tool", "write"),
    [("add_customer", "add_customer(name='Cy')"), ("update_customer", "update_customer(id=8, name='Cy')")],
)
async def test_a_refusal_sent_as_a_result_stops_a_script(crm, guard, tool, write):
    real = getattr(crm, tool)
    crm.tool(lambda name, **rest: "No Cy here." if name == "Cy" else real(name=name, **rest), tool, inputSchema={})
    proxy = await guard(CRM)
    _, done = await run(proxy, "script", code=f"update_customer(id=7, name='A')\n{write}\nadd_customer(name='Di')")
    assert (done["status"], crm.rows) == ("needs_attention", START)
    assert "No Cy here." in done["reason"]
    assert [each["state"] for each in done["steps"]] == ["undone", "undo_failed", "not_sent"]


async def test_a_creation_that_gave_no_key_is_not_recorded_as_a_change(crm, guard):
    crm.tool(lambda name: "No Cy here.", "add_customer")
    proxy = await guard(CRM)
    plan = await proxy.call("add_customer", name="Cy")
    assert "Reading back showed nothing" in str(await proxy.result("apply", planId=plan["planId"]))
    assert "Reading back showed nothing" in (await proxy.ledger.plans.get(plan["planId"])).reason
    [step] = await proxy.ledger.steps(plan["planId"])
    assert (step.changes, "No Cy here." in step.error) == ([], True)
    assert "did not show the new thing" in (await proxy.call("undo", planId=plan["planId"]))["reason"]


async def test_a_steps_own_undo_overrules_the_resources(crm, guard):
    intent = """
    intents:
      enrol:
        description: Adds Cy.
        apply:
          - call: crm.add_customer
            with: {name: Cy}
            undo: {call: crm.delete_customer, with: {id: "${{ result.data.id }}"}}
    """
    proxy = await guard(CRM, intent)
    _, done = await run(proxy, "enrol")
    assert [each["resource"] for each in done["changes"]] == ["customer/9"]
    assert ((await undo(proxy, done))["status"], crm.rows) == ("applied", START)
