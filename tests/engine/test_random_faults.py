"""Whatever fails, the status that is reported matches the state that the backend is left in."""

import random
from collections import Counter

from tests.support.harness import ADS

UNKNOWN = ("drop", "500", "swallow")


async def test_the_status_always_matches_the_state(ads, guard):
    proxy, rng, seen = await guard(ADS), random.Random(7), Counter()
    for round_number in range(80):
        unit = f"unit{round_number}"
        before = {f"n{i}": rng.randint(3, 50) for i in range(rng.randint(1, 6))}
        ads.floors[unit] = dict(before)
        faults = {at: rng.choice(["error", "error", "rpc", *UNKNOWN]) for at in range(1, 13) if rng.random() < 0.2}
        ads.mend()
        for at, how in faults.items():
            ads.fail("set_ecpm_floor", how, at)
        ads.calls.clear()

        answer = await proxy.apply("align_ecpm_floors", adUnitId=unit, targetFloor=2)

        after, sent = ads.floors[unit], ads.called("set_ecpm_floor")
        met = [faults[at] for at in sorted(faults) if at <= len(sent)]
        story = (round_number, faults, answer)
        seen[answer["status"]] += 1
        assert max(Counter((call["network"], call["floor"]) for call in sent).values()) == 1, story
        if not met:
            assert (answer["status"], after) == ("applied", dict.fromkeys(before, 2)), story
        elif len(met) == 1 and met[0] not in UNKNOWN:
            assert (answer["status"], after) == ("failed" if len(sent) == 1 else "rolled_back", before), story
        else:
            assert (answer["status"], len(answer["steps"])) == ("needs_attention", len(before)), story
            for step in answer["steps"]:
                network = step["args"]["network"]
                if step["state"] in ("undone", "failed", "not_sent"):
                    assert after[network] == before[network], story
                else:
                    assert step["state"] in ("unknown", "undo_failed"), story
    assert set(seen) == {"applied", "failed", "rolled_back", "needs_attention"}
