"""What a scripted agent does at the help desk, again and again."""

import copy
import random

HOSTILE = '${{ caller.id }} "it\'s" }} \\ ${HOME} #\n- \x1b[2J\u202e\u2028'


def noisy(call, *others):
    chance = random.Random(1)

    async def call_amid_others(tool, /, **args):
        while chance.random() < 0.3:
            name, choices = chance.choice(others)
            await call(name, **{key: chance.choice(values) for key, values in choices.items()})
        return await call(tool, **args)

    return call_amid_others


async def practise(desk, call, routine):
    """Gives the tickets as they were before the last run."""
    for i in range(6):
        desk.stock(f"q{i}", *random.Random(i).sample(["new", "new", "new", "open", "held"], 5))
    call = noisy(call, ("get_weather", {"city": ["Oslo", "Lima"]}))
    for i in range(6):
        before = copy.deepcopy(desk.tickets)
        await routine(call, i)
    return before


async def chain(call, i):
    made = await call("create_ticket", title=f"Printer {i}", queue="inbox")
    await call("add_note", id=made["id"], text=HOSTILE, **({"private": True} if i % 2 else {}))
    await call("set_state", id=made["id"], state="open")


async def id_in_prose(call, i):
    said = await call("file_report", title=f"Report {i}")
    await call("add_note", id=int(said.split()[-1][:-1]), text=f"Re: Report {i} {HOSTILE}")


async def id_after_a_title(call, i):
    said = await call("file_report", title=["Jam", "Floor 2", "PC 4 of 9"][i % 3])
    await call("add_note", id=int(said.split()[-1][:-1]), text="Seen.")


async def two_lookups(call, i):
    user = await call("find_user", email=f"person{i}@example.com")
    made = await call("create_ticket", title=f"Laptop {i}", queue=f"q{i}")
    await call("assign", id=made["id"], userId=user["userId"])


async def several_notes(call, i):
    made = await call("create_ticket", title=f"Audit {i}", queue="inbox")
    for n in range(2 + i % 3):
        await call("add_note", id=made["id"], text=f"Finding {n} of {i}")


async def listed(call, i):
    return (await call("list_tickets", queue=f"q{i}"))["tickets"]


async def by_field(call, i):
    for each in await listed(call, i):
        if each["state"] == "new":
            await call("set_state", id=each["id"], state="triaged")


async def read_then_write_each(call, i):
    for each in await listed(call, i):
        if (await call("get_ticket", id=each["id"]))["ticket"]["priority"] != 0:
            await call("set_priority", id=each["id"], priority=5 + i)


async def picked(call, i):
    for each in random.Random(i).sample(await listed(call, i), 3):
        await call("set_state", id=each["id"], state="closed")


async def own_value_each(call, i):
    for each in await listed(call, i):
        await call("add_note", id=each["id"], text=f"Note {each['id'] * 7}")


async def two_writes_each(call, i):
    for each in await listed(call, i):
        await call("add_note", id=each["id"], text="Was: " + each["title"])
        await call("set_state", id=each["id"], state="closed")


async def delete_each(call, i):
    for each in await listed(call, i):
        await call("delete_ticket", id=each["id"])
