from benchmarks import floors


async def test_the_floors_benchmark_meets_its_targets():
    direct, guarded = [await floors.measure(script, 5) for script in (floors.directly, floors.by_an_intent)]
    assert direct.calls >= 11 and guarded.calls <= 3
    assert guarded.bytes_read <= 0.6 * direct.bytes_read
    assert direct.endings["half-finished"] and guarded.endings == {"untouched": 5}


async def test_a_script_needs_two_calls_and_leaves_nothing_half_finished():
    best, script = [await floors.measure(each, 1, copies=10) for each in (floors.directly_at_best, floors.by_a_script)]
    assert (script.calls, script.endings) == (2, {"untouched": 1})
    assert script.bytes_read <= 0.6 * best.bytes_read


async def test_the_best_direct_agent_reads_less_and_cleans_up():
    direct, best = [await floors.measure(script, 5) for script in (floors.directly, floors.directly_at_best)]
    assert best.calls == direct.calls and best.bytes_read < direct.bytes_read
    assert best.endings == {"untouched": 5}
