from benchmarks import office


async def test_after_init_and_learn_an_undoable_task_costs_one_find_and_no_question():
    tasks = [office.TASKS[index] for index in (2, 4, 6, 9)]
    (direct, expected), (guarded, state) = [await office.measure(tasks, guarded=each) for each in (False, True)]
    assert state == expected
    for task, without, behind in zip(tasks, direct, guarded, strict=True):
        assert behind.questions == (task.kind == office.FINAL)
        assert behind.questions or behind.turns == without.turns + 1
        assert behind.bytes_read <= without.bytes_read / 2
