"""A help desk, whose tools fit together in many ways."""

from tests.support.fake import Fake

POLICY = """
version: 1
backends:
  d: {url: "${DESK_URL}"}
rules:
  - {tools: [d.list_*, d.get_*, d.find_*], risk: read}
  - {tools: d.delete_*, risk: destructive}
  - {tools: d.*, risk: reversible}
gates: {reversible: allow}
"""
LEAVES = """
tools:
  d.create_ticket: {leaves: The ticket.}
  d.file_report: {leaves: The ticket.}
  d.add_note: {leaves: The note.}
  d.assign: {leaves: The owner.}
"""


class Desk(Fake):
    def __init__(self):
        super().__init__()
        self.tickets = {}
        for name in vars(Desk):
            if name.partition("_")[0] in ("list", "get", "find", "create", "file", "add", "set", "assign", "delete"):
                self.tool(getattr(self, name))

    def stock(self, queue, *states):
        for i, state in enumerate(states):
            self.tickets[self.create_ticket(f"{queue} trouble {i}", queue)["id"]]["state"] = state

    def list_tickets(self, queue: str):
        found = [(key, each) for key, each in self.tickets.items() if each["queue"] == queue]
        return {"tickets": [{"id": key, "state": each["state"], "title": each["title"]} for key, each in found]}

    def get_ticket(self, id: int):
        return {"ticket": {"id": id, **self.tickets[id]}}

    def get_weather(self, city: str):
        return {"sky": "grey", "degrees": len(city)}

    def find_user(self, email: str):
        return {"userId": "u-" + email[::-1]}

    def find_ticket(self, title: str):
        return {"hits": [{"id": key, **each} for key, each in self.tickets.items() if each["title"] == title], "n": 1}

    def create_ticket(self, title: str, queue: str):
        key = max(self.tickets, default=100) + 1
        self.tickets[key] = {"title": title, "queue": queue, "state": "new", "priority": key % 3, "notes": []}
        return {"id": key}

    def file_report(self, title: str):
        return f"Filed {title[:20]!r} as ticket {self.create_ticket(title, 'reports')['id']}."

    def add_note(self, id: int, text: str, private: bool = False):
        self.tickets[id]["notes"].append([text, private])
        return "Done."

    def set_priority(self, id: int, priority: int):
        self.tickets[id]["priority"] = priority
        return "Done."

    def set_state(self, id: int, state: str):
        self.tickets[id]["state"] = state
        return "Done."

    def set_both(self, id: int, state: str, priority: int):
        self.tickets[id] |= {"state": state, "priority": priority}
        return "Done."

    def assign(self, id: int, userId: str):
        self.tickets[id]["owner"] = userId
        return "Done."

    def delete_ticket(self, id: int):
        del self.tickets[id]
        return "Done."
