from benchmarks import floors


async def test_the_floors_benchmark_meets_its_targets():
    direct, guarded = [await floors.measure(script, 5) for script in (floors.directly, floors.through_the_proxy)]
    assert direct.calls >= 11 and guarded.calls <= 3
    assert guarded.bytes_read <= 0.6 * direct.bytes_read
    assert direct.endings["half-finished"] and guarded.endings == {"untouched": 5}


async def test_the_best_direct_agent_reads_less_and_cleans_up():
    direct, best = [await floors.measure(script, 5) for script in (floors.directly, floors.directly_at_best)]
    assert best.calls == direct.calls and best.bytes_read < direct.bytes_read
    assert best.endings == {"untouched": 5}
