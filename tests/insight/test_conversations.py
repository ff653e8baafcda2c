"""Logs as a model leaves them: one caller, tasks back to back, lists read in part, and ids that it knew already."""

import random

import pytest

from tests.support.fake import Fake

POLICY = """
version: 1
backends:
  l: {url: "${LIBRARY_URL}"}
rules:
  - {tools: [l.get_*, l.find_*], risk: read}
  - {tools: l.*, risk: reversible}
gates: {reversible: allow}
"""


class Library(Fake):
    def __init__(self):
        super().__init__()
        chance = random.Random(0)
        self.loans = {f"m{n}": [f"L{n}-{i}" for i in range(chance.randint(2, 5))] for n in range(30)}
        for each in (self.find_member, self.get_member, self.get_loan, self.renew, self.report_lost):
            self.tool(each)

    def find_member(self, email: str):
        return email.partition("@")[0]

    def get_member(self, member: str):
        return {"branch": "north", "latest": self.loans[member][-1], "loans": self.loans[member]}

    def get_loan(self, loan: str):
        return {"loan": loan, "member": "m" + loan[1:].partition("-")[0], "title": loan[::-1]}

    def renew(self, loan: str, weeks: int):
        return self.get_loan(loan)

    def report_lost(self, loan: str):
        return self.get_loan(loan)


async def converse(call, library, seed):
    chance = random.Random(seed)
    for _ in range(60):
        member = chance.choice(list(library.loans))
        wanted = chance.choice(loans := library.loans[member])
        if (knows := chance.choice(["loan", "member", "email", "email", "email"])) == "loan":
            await call("get_loan", loan=wanted)
            if chance.random() < 0.5:
                await call("get_member", member=member)
        else:
            if knows == "email":
                await call("find_member", email=f"{member}@example.com")
            await call("get_member", member=member)
            for loan in loans[: loans.index(wanted) + 1] if chance.random() < 0.7 else [wanted]:
                await call("get_loan", loan=loan)
        if (ending := chance.random()) < 0.3:
            await call("renew", loan=wanted, weeks=chance.randint(1, 4))
        elif ending < 0.6:
            await call("report_lost", loan=wanted)


@pytest.fixture
async def library(host):
    return await host(Library(), "LIBRARY_URL")


@pytest.mark.parametrize("seed", range(3))
async def test_the_reads_that_conversations_begin_with_are_one_intent(seed, library, guard, agent, adopt):
    await converse(agent(proxy := await guard(POLICY)), library, seed)
    lookups = len(library.called("find_member"))
    drafts, proxy = await adopt(proxy)
    assert drafts[0]["tools"] == ["l.find_member", "l.get_member", "l.get_loan"]
    assert drafts[0]["runs"] == lookups
    assert "The draft reads them all" in drafts[0]["notes"][-1]
    assert not any("apply" in each["intent"] and "l.get_member" in each["tools"] for each in drafts)

    answer = await agent(proxy)(drafts[0]["name"], email="m7@example.com")
    assert answer["get_loan"] == [library.get_loan(loan) for loan in library.loans["m7"]]


async def test_the_same_calls_in_random_order_draft_nothing(library, guard, agent, adopt):
    calls = []

    async def note(tool, /, **args):
        calls.append((tool, args))

    await converse(note, library, 0)
    call = agent(proxy := await guard(POLICY))
    for tool, args in random.Random(0).sample(calls, len(calls)):
        await call(tool, **args)
    assert (await adopt(proxy))[0] == []


async def test_a_long_list_is_not_read_for_the_sake_of_two_items(library, guard, agent, adopt):
    call = agent(proxy := await guard(POLICY))
    for n in range(10):
        library.loans[f"m{n}"] = [f"L{n}-{i}" for i in range(20)]
        for loan in random.Random(n).sample((await call("get_member", member=f"m{n}"))["loans"], 2):
            await call("get_loan", loan=loan)
    assert (await adopt(proxy))[0] == []
