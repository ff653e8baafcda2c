"""Runs an agent's Python in Monty, a sandboxed interpreter whose workers are processes of their own.

A *script* reaches nothing but the *functions* that it is given. It stops at each call of one, and goes on with the
answer. `pool` owns the workers and hands calls to the event loop, `script` drives one script and checks what
leaves it, `pending` stands in for the results of writes, and `errors` words what went wrong.
"""

from cutonce_adapters.interpreter.errors import ScriptError, ToolFailed
from cutonce_adapters.interpreter.pending import Pending, Written
from cutonce_adapters.interpreter.pool import Interpreter
from cutonce_adapters.interpreter.script import WHOLE_RESULT, Call

__all__ = ["WHOLE_RESULT", "Call", "Interpreter", "Pending", "ScriptError", "ToolFailed", "Written"]
