"""Which checkpoints exist and when each was taken, from which it follows which spans overlapped.

Each checkpoint has a file, with a line for each time that it was taken, and for each time that a span from it ended.
A *partial* span holds only some of the changes of its time. It has a line too, which names the end whose times it has.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

Pair = tuple[str, str]


class Timeline:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, checkpoint: str) -> bool:
        return (self._folder / checkpoint).exists()

    def note(self, checkpoint: str, before: str | None = None) -> None:
        self._folder.mkdir(exist_ok=True)
        now = time.time_ns()
        self._append(checkpoint, f"{now} -\n")
        if before:
            self._append(before, f"{now} {checkpoint}\n")

    def note_partial(self, span: Pair, whole: str) -> None:
        self._append(span[0], f"{span[1]} of {whole}\n")

    def is_partial(self, span: Pair) -> bool:
        return f"{span[1]} of " in (self._folder / span[0]).read_text()

    def overlaps(self, spans: Sequence[Pair]) -> Iterator[tuple[list[Pair], list[Pair]]]:
        """Groups spans that ran at the same time. Each comes in the given order, and with the last to end first."""
        group: list[tuple[int, Pair]] = []
        began = 0
        for span in spans:
            # Equal states recur. The earliest time that fits can only make an overlap look like someone else's change.
            start, end = next(((start, end) for start, end in self._times(span) if end > began), (began, 0))
            if group and not (end and start < max(group)[0]):
                yield _ordered(group)
                group = []
            group.append((end, span))
            began = max(began, start)
        if group:
            yield _ordered(group)

    def prune(self, cutoff: float) -> tuple[int, list[str]]:
        """Forgets the checkpoints last used before a time. Gives their count, and those that remain."""
        every = list(self._folder.glob("*"))
        old = {each for each in every if each.stat().st_mtime < cutoff}
        for each in old:
            each.unlink()
        return len(old), [each.name for each in every if each not in old]

    def _append(self, checkpoint: str, line: str) -> None:
        with open(self._folder / checkpoint, "a") as file:
            file.write(line)
            file.flush()
            os.utime(file.fileno(), (time.time(),) * 2)

    def _times(self, span: Pair) -> Iterator[tuple[int, int]]:
        start, text = 0, (self._folder / span[0]).read_text()
        ends = {span[1], *re.findall(rf"{span[1]} of (\w+)", text)}
        for line in text.splitlines():
            when, _, after = line.partition(" ")
            if after == "-":
                start = int(when)
            elif after in ends:
                yield start, int(when)


def _ordered(group: list[tuple[int, Pair]]) -> tuple[list[Pair], list[Pair]]:
    return [span for _, span in group], [span for _, span in sorted(group, reverse=True)]
