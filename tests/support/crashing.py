"""`cutonce`, which signals itself at a chosen boundary between the journal and a backend.

The file `trap` in the current folder holds a signal's name, then the boundaries to pass, the fatal one last.
"""

import os
import signal
from pathlib import Path

from cutonce.cli import main
from cutonce.engine.sending import Sender
from cutonce.ledger.journal import Journal
from cutonce.ledger.plans import Plans

TRAP = Path("trap")
WRITES = ("set_", "write_", "move_", "revert")
passed = []


def after(owner, method, boundary):
    original = getattr(owner, method)

    async def watched(*args, **options):
        outcome = await original(*args, **options)
        if TRAP.exists() and (name := boundary(*args)):
            passed.append(str(name))
            signame, *path = TRAP.read_text().split()
            if passed == path:
                TRAP.unlink()
                os.kill(os.getpid(), signal.Signals[signame])
        return outcome

    setattr(owner, method, watched)


if __name__ == "__main__":
    after(Plans, "move", lambda plans, plan_id, state: state)
    after(Journal, "begin", lambda journal: "journalled")
    after(Journal, "mark", lambda journal, step, state: state)
    after(Sender, "send", lambda sender, call, *rest: call.tool.name.startswith(WRITES) and "sent")
    main()
