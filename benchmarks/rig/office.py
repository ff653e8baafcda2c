"""An office suite as an MCP server: customers, tasks, events, notes and mail, kept in the JSON file that it is given.

Its results are JSON as text, with no output schema, which is how most servers answer.
"""

import json
import sys
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

PEOPLE = ("amir", "bea", "carlos", "dana")
server = MCPServer("office", log_level="CRITICAL")


def tool(function):
    return server.tool(structured_output=False)(function)


def text(description: str):
    return Annotated[str, Field(description=description)]


def optional(description: str, kind: type = str):
    return Annotated[kind | None, Field(description=description)]


def start() -> dict:
    def numbered(prefix: str, records: list[dict]) -> dict:
        return {f"{prefix}-{n}": {"id": f"{prefix}-{n}", **each} for n, each in enumerate(records, 1)}

    customers = [
        {"name": f"Company {n:03}", "email": f"info@company{n:03}.example", "status": ("lead", "won", "lost")[n % 3]}
        | {"owner": PEOPLE[n % 4], "follow_up_by": "2025-04-01"}
        for n in range(480)
    ]
    tasks = [
        {"title": f"Work item {n:03}", "status": ("backlog", "doing", "review", "done")[n % 4]}
        | {"assignee": PEOPLE[n // 4 % 4], "due": "2025-04-15", "board": ("design", "web")[n // 16 % 2]}
        for n in range(96)
    ]
    events = [
        {"title": f"Meeting {n:03}", "start": f"2025-03-{n // 4 + 1:02}T{9 + n % 4 * 2:02}:00", "minutes": 30}
        | {"room": "Harbour"}
        for n in range(80)
    ]
    notes = [{"title": f"Minutes {n:03}", "body": "The launch stays in May.", "folder": "team"} for n in range(20)]
    emails = [
        {"sender": f"{PEOPLE[n % 4]}@office.example", "recipient": "me@office.example", "subject": f"Report {n:03}"}
        | {"body": "The figures for the week are in the shared folder. Tell me by Friday if any look wrong."}
        for n in range(40)
    ]
    kinds = {"customer": customers, "task": tasks, "event": events, "note": notes, "email": emails}
    return {kind: numbered(kind[:2].upper(), records) for kind, records in kinds.items()}


class Table:
    def __init__(self, kind: str) -> None:
        self._kind = kind

    def get(self, key: str) -> dict:
        if key not in STATE[self._kind]:
            raise ToolError(f"The {self._kind} {key} was not found.")
        return STATE[self._kind][key]

    def search(self, query: str | None, **equal: object) -> str:
        records = [each for each in STATE[self._kind].values() if (query or "").lower() in str(each.values()).lower()]
        records = [each for each in records if all(value in (None, each[name]) for name, value in equal.items())]
        return json.dumps({f"{self._kind}s": records, "total": len(records)})

    def create(self, **fields: object) -> str:
        key = f"{self._kind[:2].upper()}-{max(int(each[3:]) for each in STATE[self._kind]) + 1}"
        STATE[self._kind][key] = {"id": key, **fields}
        return self._saved(self.get(key))

    def update(self, key: str, **fields: object) -> str:
        self.get(key).update({name: value for name, value in fields.items() if value is not None})
        return self._saved(self.get(key))

    def delete(self, key: str) -> str:
        del STATE[self._kind][self.get(key)["id"]]
        return self._saved({"deleted": key})

    def _saved(self, answer: dict) -> str:
        Path(sys.argv[1]).write_text(json.dumps(STATE))
        return json.dumps(answer)


STATE = start()
customers, tasks, events, notes, emails = map(Table, STATE)
QUERY = optional("Words to look for in any field, in upper or lower case. Leave it out to match everything.")
CUSTOMER = text("The customer's id, such as CU-12, as a search returns it.")
TASK = text("The task's id, such as TA-12, as a search returns it.")
EVENT = text("The event's id, such as EV-12, as a search returns it.")
NOTE = text("The note's id, such as NO-12, as a search returns it.")
EMAIL = text("The email's id, such as EM-12, as a search returns it.")
STAGE = "The stage in the sales pipeline. One of: lead, qualified, proposal, won, lost."
COLUMN = "The task's column on its board. One of: backlog, doing, review, done."
PERSON = "A colleague's user name, as the company directory gives it."
DAY = "A date in the form YYYY-MM-DD."
MOMENT = "When the event begins, in the calendar's time zone, in the form YYYY-MM-DDTHH:MM."


@tool
def search_customers(query: QUERY = None, status: optional(STAGE) = None, owner: optional(PERSON) = None) -> str:
    """Search the customers in the CRM. All the filters that are given must match. Returns each matching customer in
    full, with the total number. Use this to find a customer's id before changing or deleting the customer."""
    return customers.search(query, status=status, owner=owner)


@tool
def get_customer(customer_id: CUSTOMER) -> str:
    """Get one customer from the CRM by its id, with its contact address, pipeline stage, owner and follow-up date."""
    return json.dumps(customers.get(customer_id))


@tool
def create_customer(
    name: text("The name of the company or person."),
    email: text("The address of the main contact."),
    status: text(STAGE),
    owner: text(f"Who looks after the account. {PERSON}"),
    follow_up_by: text(f"When the owner should next be in touch. {DAY}"),
) -> str:
    """Add a new customer to the CRM. Search first, because the CRM does not check for duplicates. Returns the new
    customer with its id."""
    return customers.create(name=name, email=email, status=status, owner=owner, follow_up_by=follow_up_by)


@tool
def update_customer(
    customer_id: CUSTOMER,
    name: optional("The new name of the company or person.") = None,
    email: optional("The new address of the main contact.") = None,
    status: optional(STAGE) = None,
    owner: optional(f"Who looks after the account. {PERSON}") = None,
    follow_up_by: optional(f"When the owner should next be in touch. {DAY}") = None,
) -> str:
    """Update a customer in the CRM. Only the fields that are given change, and the others keep their values. Returns
    the customer as it is after the update."""
    return customers.update(customer_id, name=name, email=email, status=status, owner=owner, follow_up_by=follow_up_by)


@tool
def delete_customer(customer_id: CUSTOMER) -> str:
    """Delete a customer from the CRM for good. To keep the record of a failed sale, set its status to lost instead."""
    return customers.delete(customer_id)


@tool
def search_tasks(
    query: QUERY = None,
    status: optional(COLUMN) = None,
    assignee: optional(PERSON) = None,
    board: optional("The name of a project board, such as design or web.") = None,
) -> str:
    """Search the tasks on all project boards. All the filters that are given must match. Returns each matching task
    in full, with the total number. Use this to find a task's id before changing or deleting the task."""
    return tasks.search(query, status=status, assignee=assignee, board=board)


@tool
def get_task(task_id: TASK) -> str:
    """Get one task by its id, with its title, board, column, assignee and due date."""
    return json.dumps(tasks.get(task_id))


@tool
def create_task(
    title: text("A short summary of the work, which is shown on the task's card."),
    assignee: text(f"Who is to do the work. {PERSON}"),
    due: text(f"When the work must be finished. {DAY}"),
    board: text("The name of a project board, such as design or web."),
    status: text(COLUMN) = "backlog",
) -> str:
    """Create a task on a project board. It starts in the backlog unless another column is given. Returns the new task
    with its id."""
    return tasks.create(title=title, status=status, assignee=assignee, due=due, board=board)


@tool
def update_task(
    task_id: TASK,
    title: optional("A short summary of the work, which is shown on the task's card.") = None,
    status: optional(COLUMN) = None,
    assignee: optional(f"Who is to do the work. {PERSON}") = None,
    due: optional(f"When the work must be finished. {DAY}") = None,
    board: optional("The name of the project board to move the task to.") = None,
) -> str:
    """Update a task: rename it, move it to another column or board, reassign it or change its due date. Only the
    fields that are given change. Returns the task as it is after the update."""
    return tasks.update(task_id, title=title, status=status, assignee=assignee, due=due, board=board)


@tool
def delete_task(task_id: TASK) -> str:
    """Delete a task from its board for good. To keep a record of finished work, move the task to done instead."""
    return tasks.delete(task_id)


@tool
def search_events(query: QUERY = None, room: optional("The name of a meeting room.") = None) -> str:
    """Search the events in the user's calendar. To get one day's events, give its date as the query, in the form
    YYYY-MM-DD. Returns each matching event in full, in order of time, with the total number."""
    return events.search(query, room=room)


@tool
def get_event(event_id: EVENT) -> str:
    """Get one event from the user's calendar by its id, with its title, start, length and room."""
    return json.dumps(events.get(event_id))


@tool
def create_event(
    title: text("The name of the event, as the calendar shows it."),
    start: text(MOMENT),
    minutes: Annotated[int, Field(description="How long the event lasts, in minutes.")],
    room: text("The name of a meeting room, or Online."),
) -> str:
    """Create an event in the user's calendar. It does not check for clashes with other events, so search the day
    first if that matters. Returns the new event with its id."""
    return events.create(title=title, start=start, minutes=minutes, room=room)


@tool
def update_event(
    event_id: EVENT,
    title: optional("The name of the event, as the calendar shows it.") = None,
    start: optional(MOMENT) = None,
    minutes: optional("How long the event lasts, in minutes.", int) = None,
    room: optional("The name of a meeting room, or Online.") = None,
) -> str:
    """Update an event in the user's calendar: rename it, move it, or change its length or room. Only the fields that
    are given change. Returns the event as it is after the update."""
    return events.update(event_id, title=title, start=start, minutes=minutes, room=room)


@tool
def delete_event(event_id: EVENT) -> str:
    """Delete an event from the user's calendar for good, and free its room. To move an event, update it instead."""
    return events.delete(event_id)


@tool
def search_notes(query: QUERY = None, folder: optional("The name of a folder of notes, such as team.") = None) -> str:
    """Search the user's notes by their titles and text. Returns each matching note in full, with the total number."""
    return notes.search(query, folder=folder)


@tool
def get_note(note_id: NOTE) -> str:
    """Get one of the user's notes by its id, with its title, its folder and the whole of its text."""
    return json.dumps(notes.get(note_id))


@tool
def create_note(
    title: text("The heading of the note."),
    body: text("The text of the note, in Markdown."),
    folder: text("The name of the folder to file the note in. A folder that does not exist is made."),
) -> str:
    """Create a note in one of the user's folders. Returns the new note with its id."""
    return notes.create(title=title, body=body, folder=folder)


@tool
def update_note(
    note_id: NOTE,
    title: optional("The new heading of the note.") = None,
    body: optional("The new text of the note, in Markdown. It takes the place of all of the old text.") = None,
    folder: optional("The name of the folder to move the note to.") = None,
) -> str:
    """Update a note's title or text, or move it to another folder. Only the fields that are given change. To add to a
    note, get it first and give the whole of the new text."""
    return notes.update(note_id, title=title, body=body, folder=folder)


@tool
def delete_note(note_id: NOTE) -> str:
    """Delete one of the user's notes for good. There is no bin from which to restore it."""
    return notes.delete(note_id)


@tool
def search_emails(query: QUERY = None, sender: optional("The whole address that the email came from.") = None) -> str:
    """Search the user's mailbox, both received and sent. Returns each matching email in full, with the total number.
    Use this to find an email's id before replying to it, forwarding it or deleting it."""
    return emails.search(query, sender=sender)


@tool
def get_email(email_id: EMAIL) -> str:
    """Get one email from the user's mailbox by its id, with its sender, recipient, subject and body."""
    return json.dumps(emails.get(email_id))


@tool
def send_email(
    recipient: text("The address to send the email to. Look a colleague's up in the company directory."),
    subject: text("The subject line."),
    body: text("The message, as plain text."),
) -> str:
    """Send a new email from the user's address. It leaves at once, and a copy is kept in the mailbox."""
    return emails.create(sender="me@office.example", recipient=recipient, subject=subject, body=body)


@tool
def reply_email(email_id: EMAIL, body: text("The reply, as plain text. The original is not quoted.")) -> str:
    """Reply to the sender of an email, under the same subject. It leaves at once, and a copy is kept in the mailbox."""
    return send_email(emails.get(email_id)["sender"], f"Re: {emails.get(email_id)['subject']}", body)


@tool
def forward_email(email_id: EMAIL, recipient: text("The address to forward the email to.")) -> str:
    """Forward an email to someone else, with its body unchanged. It leaves at once, and a copy is kept."""
    return send_email(recipient, f"Fwd: {emails.get(email_id)['subject']}", emails.get(email_id)["body"])


@tool
def delete_email(email_id: EMAIL) -> str:
    """Delete an email from the user's mailbox for good. This does not recall an email that has been sent."""
    return emails.delete(email_id)


@tool
def search_people(query: QUERY = None) -> str:
    """Search the company directory. Returns the user name and the email address of each matching colleague."""
    return json.dumps({"people": [{"name": n, "email": f"{n}@office.example"} for n in PEOPLE if (query or "") in n]})


if __name__ == "__main__":
    server.run()
