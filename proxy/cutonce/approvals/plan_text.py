"""A whole plan as plain text, for a form or a chat message."""

from cutonce.approvals import display
from cutonce.ledger.records import PlanRecord
from cutonce.text import visible


def describe(record: PlanRecord) -> str:
    def indented(value: object) -> list[str]:
        return [
            "  " * (line.depth + 1)
            + (f"{line.label} {line.text}".strip() if line.kind == "value" else f"| {line.text}")
            for line in display.outline(value)
        ]

    lines = [f"The agent asks to run {visible(record.tool)}, which is {record.risk}.", ""]
    if record.notice:
        lines += [visible(str(display.sentence(record.notice))), ""]
    if code := display.script_of(record):
        lines += ["Script", *indented(code), ""]
    for i, call in enumerate(record.calls, 1):
        note = display.reversibility(call) + ("; once for each item known after apply" if "forEach" in call else "")
        lines += [f"{i}. {visible(call['tool'])} ({note})", *indented(call["args"])]
    return "\n".join(lines if record.impact is None else [*lines, "", "Impact", *indented(record.impact)])
