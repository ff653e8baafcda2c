"""What `init --openapi` drafts from small descriptions, and what it leaves out."""

import json
from pathlib import Path

import pytest
import yaml

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
BOTH = {"name": TEXT, "note": TEXT}


def content(**properties):
    return {"content": {"application/json": {"schema": {"type": "object", "properties": properties}}}}


def operation(name, /, code="200", takes=None, **answer):
    body = {"requestBody": content(**takes)} if takes else {}
    return {"operationId": name, "responses": {code: content(**answer)}, **body}


def pets(variable="pet_id", **changes):
    shown = {
        "id": NUMBER | {"readOnly": True},
        "name": TEXT,
        "note": TEXT,
        "password": TEXT,
        "owner": {"type": "object"},
    }
    each = {
        "post": operation("createPet", "201", {"name": TEXT}, **shown),
        "get": operation("getPet", **shown),
        "patch": operation("editPet", takes={"name": TEXT, "note": TEXT, "password": TEXT, "owner": TEXT}),
        "delete": operation("deletePet", "204"),
    } | changes
    item = {method: written for method, written in each.items() if written and method != "post"}
    return {
        "openapi": "3.0.3",
        "info": {"title": "Zoo API"},
        "servers": [{"url": "http://127.0.0.1:1/v1"}],
        "paths": {"/pets": {"post": each["post"]}, f"/pets/{{{variable}}}": item},
    }


@pytest.fixture
def draft(save, command):
    """Gives the text of a draft that `check` has nothing to say of."""

    async def draft(description, *flags):
        done = await command("init", "--openapi", save("api.json", description), *flags)
        assert done.exit_code == 0, done.output
        checked = await command("check", "--strict")
        assert checked.exit_code == 0, checked.output
        return Path("cutonce.yaml").read_text()

    return draft


@pytest.mark.parametrize(("variable", "fields"), [("pet_id", ["name", "note"]), ("name", ["note"])])
async def test_only_fields_that_can_be_read_and_written_back_are_restored(draft, variable, fields):
    policy = yaml.safe_load(await draft(pets(variable)))
    pet = policy["resources"]["pet"]
    assert (pet["update"], pet["redact"]) == ({"call": "zoo.editPet", "fields": fields}, ["password"])
    assert policy["builtins"] == ["apply", "script", "undo"]
    assert {rule["risk"]: rule["tools"] for rule in policy["rules"]} == {
        "read": ["zoo.getPet"],
        "reversible": ["zoo.createPet"],
        "destructive": ["zoo.deletePet"],
    }


@pytest.mark.parametrize(
    ("description", "tool", "doubt"),
    [
        (pets(get=None), "editPet", "its path has no GET"),
        (pets(get=None), "createPet", "no GET shows what would be deleted"),
        (pets(delete=None), "createPet", "no DELETE is known"),
        (pets("pet"), "createPet", "its answer does not clearly say"),
        (pets(post=operation("createPet", "200", id=NUMBER)), "createPet", "it may answer without having made"),
        (pets(put=operation("putPet", takes={"note": TEXT, "age": NUMBER})), "putPet", "it may replace a field"),
        (
            pets("name", post=operation("createPet", "201", BOTH), patch=operation("editPet", takes=BOTH)),
            "editPet",
            "it may replace",
        ),
        (pets(patch=operation("editPet", takes={"note": NUMBER})), "editPet", "none of its fields"),
        (pets(patch=operation("editPet", takes={"note": TEXT}, secret=TEXT)), "editPet", "its answer has a secret"),
        (pets(get={"responses": {"200": {"$ref": "#/nowhere"}}}), "editPet", "the description of its answer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_doubtful_undo_is_left_out_and_the_draft_says_why(draft, description, tool, doubt):
    text = await draft(description)
    assert f"zoo.{tool}" not in str(yaml.safe_load(text).get("resources"))
    assert f"No undo, as {doubt}" in next(line for line in text.splitlines() if f"- zoo.{tool} " in line)


@pytest.mark.parametrize("glob", ["create*", "/pets"])
async def test_only_hides_what_an_undo_needs_and_denies_the_rest(draft, guard, glob):
    proxy = await guard(await draft(pets(), "--only", glob, "--lean"))
    assert set(proxy.tools) == {"createPet", "apply", "script", "undo"}
    assert (await proxy.call("editPet", pet_id="1"))["status"] == "denied"
    assert proxy.proxy.file.policy.gates.undoable == "allow"


async def test_text_from_the_description_stays_text(draft, monkeypatch):
    odd = "x\nunlisted: guess # ${{ 1 / 0 }} ${HOME}"
    description = pets("pet-id", get=operation("get pet", id=NUMBER, note=TEXT, **{odd: TEXT}))
    description["paths"]["/a\nb: ${{c}}"] = {"post": operation(odd)}
    description["info"]["title"] += odd
    description["components"] = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": odd}}}
    monkeypatch.setenv("ZOO_TOKEN", "unset")
    policy = yaml.safe_load(await draft(description))
    assert (policy["unlisted"], policy["resources"]["pet"]["update"]["fields"]) == ("deny", ["note"])
    assert policy["backends"]["zoo"]["headers"] == {"Authorization": "Bearer ${ZOO_TOKEN}"}


@pytest.mark.parametrize(
    ("saved", "flags", "says"),
    [
        (pets(), ["--only", "getPte"], "No operation matches `getPte`. Did you mean `getPet`?"),
        (pets(), ["-c", "api.json", "--force"], "is the file to read from"),
        (pets(), ["client.json"], "and not both"),
        ("<html>", [], "The description cannot be used"),
        (None, [], "No such file"),
    ],
    ids=range(5),
)
async def test_bad_input_is_explained_and_writes_nothing(save, command, saved, flags, says):
    if saved:
        save("api.json", saved)
    done = await command("init", "--openapi", "api.json", *flags)
    assert (done.exit_code, says in done.output, Path("cutonce.yaml").exists()) == (2, True, False), done.output


async def test_a_file_as_people_save_it_gives_the_same_draft(draft):
    saved = "\ufeff" + json.dumps(pets(), indent=1).replace("\n", "\r\n")
    assert await draft(pets()) == await draft(saved, "--force")


async def test_the_backend_is_named_after_a_title_with_accents(draft):
    assert list(yaml.safe_load(await draft(pets() | {"info": {"title": "Bücher API"}}))["backends"]) == ["bucher"]
