"""Turns a statement's effect into the changes, lock names and undo steps that the engine has for any write."""

import copy
import functools
import re
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import quote

from cutonce.calls.answers import Refusal, Result, Status, of_value
from cutonce.calls.changes import NO_KEY, UNKNOWN
from cutonce.catalog.tools import Tool
from cutonce.engine.context import CallContext
from cutonce.engine.planning.planned_state import PlannedState, States
from cutonce.engine.sending import BackendCall
from cutonce.engine.steps import Visit
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import ToolSpec
from cutonce.policy.steps import UndoStep
from cutonce.sql.effects import Cells, Database, Effect, Row, Table, key_of
from cutonce.sql.preview import DIALECTS, effect_of
from cutonce.sql.printed import rows_in
from cutonce.sql.rendering import render
from cutonce.values.digests import digest
from cutonce.values.offload import offload
from cutonce.values.secrets import names_secret
from cutonce.values.text import first_few
from cutonce_adapters.base import Json, Relay, Unanswered
from cutonce_adapters.wire import decode, to_text

_MOST_LOCKS = 100
"""Past this many rows, a write locks their tables."""


class SqlChange:
    """One call of a tool that carries SQL. Its `call` is decided, shown and logged, and sending that sends this."""

    def __init__(self, context: CallContext, call: BackendCall) -> None:
        assert call.tool.spec.sql
        self._context, self.call, self._plain, self._spec = context, call, call, call.tool.spec.sql
        self._reader = context.runtime.tool(self._spec.read or call.tool.id)
        self._dialect, spec = DIALECTS[self._spec.dialect], self._spec
        self._database = Database(spec.dialect, self._ask, spec.max_rows, spec.max_bytes, spec.timeout)
        self.effect = Effect()
        self.states: list[States] | None = None
        """As planned and, once the write has been answered, as they are."""
        self.scope: Json = {}

    async def preview(self, state: PlannedState | None) -> None:
        """`state` is what the plan's earlier writes leave."""
        self.effect = effect = await effect_of(self._database, self.call.args.get(self._spec.argument, ""))
        if effect.rows and self._reading is Gate.DENY:
            effect.no_undo = effect.no_undo or "the policy denies reading its rows"
        self.states = None if effect.rows is None else await offload(effect.rows, self._states, effect.rows, state)
        await offload(effect.rows, self._equip, self._write if effect.checked else None)

    def _equip(self, send: Callable[[Relay], Awaitable[Result]] | None) -> None:
        """Gives the call a copy of its tool, with what `tools` could have said of just this call."""
        effect, tool, own = self.effect, copy.copy(self._plain.tool), self._plain.tool.spec
        put_back = sorted({row.table for row in effect.rows or () if row.before})
        stamped = ", ".join(f"`{name}.{each}`" for name in put_back for each in effect.tables[name]["stamped"])
        undoes = send and not (effect.no_undo or own.undo)
        wanted = {"touches": True, "impact": True, "pin": not own.impact, "undo": undoes, "leaves": undoes and stamped}
        made = {key: value for key, value in _spec_for(tool.id) if wanted.get(key) and not getattr(own, key)}
        secret = [name for table in effect.tables.values() for name in table["types"] if self._is_secret(name)]
        tool.spec = own.model_copy(update=made | {"redact": [*own.redact, *secret]})
        tool.sql_change, tool.send_instead, self.call = self, send, self._plain._replace(tool=tool)
        inexact = "a trigger may change the rows that are put back" if "undoMayChange" in effect.impact else ""
        self.scope = {"noUndo": effect.no_undo or inexact, "hasTriggers": effect.has_triggers}
        self.scope["_sql"] = {
            "impact": effect.impact or None,
            "pin": effect.pin or effect.impact or None,
            "names": self.names(_MOST_LOCKS),
            "stamped": stamped,
            "look": self._look(),
            "undo": {self._spec.argument: render("outline", tables=effect.tables, rows=effect.rows or ())},
        }

    def _look(self) -> Json:
        return {self._spec.argument: render("look", tables=self.effect.tables, call=digest(self._plain.args)[:8])}

    @functools.cached_property
    def _reading(self) -> Gate:
        """The gate on reading these tables. Changes must not show rows that the agent could not simply read."""
        tool, look = self._plain.tool, self._plain.args | self._look()
        decision = tool.rulebook.decide(tool.scope(look, self._context.caller))
        return decision.gate if decision.risk is Risk.READ or decision.gate is Gate.DENY else Gate.ALLOW

    def _is_secret(self, column: str) -> bool:
        return self._reading >= Gate.APPROVE or names_secret(column) or column in self._spec.redact

    def names(self, most: int | None = None) -> list[str]:
        """What it touches: its rows, or else their tables, or else all tables."""
        names = [each.resource for each in self.states or ()]
        if not names or (most and len(names) > most) or any(UNKNOWN in each for each in names):
            names = list(self.effect.tables)
        whole = f"{self._spec.dialect.replace('postgresql', 'postgres')}:tables"
        return [whole] if self.effect.no_undo or not names else [f"{whole}/{each}" for each in dict.fromkeys(names)]

    def _states(self, rows: Sequence[Row], planned: PlannedState | None = None) -> list[States]:
        """In the order of the tables, and then of the keys, whatever order the database found them in."""
        states, order = [], {name: at for at, name in enumerate(self.effect.tables)}
        for row in rows:
            name, (old, new) = self._name(row), (self._shown(self.effect.tables[row.table], each) for each in row[1:])
            if old and new and planned and name in planned:
                if not (earlier := planned.of(name, ())):
                    continue  # An earlier write deletes it.
                # What an earlier write sets may be what this one's new value is worked out from.
                old, new = earlier, {k: v if earlier.get(k) == old[k] else UNKNOWN for k, v in new.items()}
            states.append(States(name, old, new and (old or {}) | new))
        return sorted(states, key=lambda each: (order[each[0].partition("/")[0]], len(each[0]), each[0], str(each)))

    def _name(self, row: Row) -> str:
        table = self.effect.tables[row.table]
        key = key_of(table["key"], row.before or row.after)
        if UNKNOWN in key or not key:
            return f"{row.table}/{UNKNOWN if key else NO_KEY}"
        if any(map(self._is_secret, table["key"])):
            return f"{row.table}/{digest(list(key))[:12]}"
        return "/".join([row.table, *(quote(str(each), safe=" @:+'") for each in key)])

    def _shown(self, table: Table, cells: Cells | None) -> Json | None:
        given = [(name, kind, cells[name]) for name, kind in table["types"].items() if cells and name in cells]
        shown = self._dialect.shown
        return cells and {k: cell if cell is None or cell == UNKNOWN else shown(kind, cell) for k, kind, cell in given}

    async def _ask(self, sql: str) -> list[Json]:
        call = self._plain._replace(tool=self._reader)
        if not (result := await self._context.sender.read(call, instead={self._spec.argument: sql})).ok:
            raise Refusal(Status.FAILED, f"The database refuses it: {self._error(result)}")
        return await offload(result, rows_of, self._plain.tool, result)

    async def _send(self, sql: str, relay: Relay) -> Result:
        result = await self._context.sender.send(self._plain, relay, instead={self._spec.argument: sql})
        return result if result.ok else Result(of_value(self._error(result)) | {"isError": True})

    def _error(self, result: Result) -> str:
        """Without its end, which quotes what was sent in place of the statement, and any row with a masked column."""
        said = self._spec.error.text({"result": result}) if self._spec.error else result.text
        values = r'|\nDETAIL:.*|(?<!Error): ".*' if self.call.tool.spec.redact else ""
        return re.sub(rf"(?s)\n(QUERY|CONTEXT|LINE \d+):.*{values}", "", said)[:2000]

    async def _write(self, relay: Relay) -> Result:
        if not (result := await self._send(str(self.effect.checked), relay)).ok:
            return result
        try:
            answer = await offload(result, rows_of, self._plain.tool, result)
            rows, returned = await self._dialect.written(self._database, self.effect, answer)
        except (ExpressionError, LookupError, ValueError) as error:
            raise Unanswered(f"its answer could not be read: {error}") from None
        return await offload(rows, self._done, rows, returned)

    def _done(self, rows: Sequence[Row], returned: list[Json]) -> Result:
        self.states = self._states(rows)
        inverse = [[name, after, before] for name, before, after in reversed(rows) if before != after]
        result = Result(of_value({"rows": returned, "rowsChanged": len(inverse)}))
        result.extra["rows"] = to_text([self.effect.tables, inverse])
        return result

    def restore(self, stored: str, *, only_looks: bool) -> None:
        """Makes this the call of an undo's step."""
        tables, rows = decode(stored)
        self.effect = Effect(tables, [Row(*each) for each in rows])
        stamped = (Row(t, old, new and new | dict.fromkeys(tables[t]["stamped"], UNKNOWN)) for t, old, new in rows)
        self.states = None if only_looks else self._states(list(stamped))
        self._equip(functools.partial(self._restore, only_looks))

    async def _restore(self, only_looks: bool, relay: Relay) -> Result:
        rows, conflicts = await self._rebased()
        if only_looks:
            return Result(of_value(conflicts))
        if conflicts:
            raise Refusal(Status.FAILED, conflicts)
        if rows and not (result := await self._send(self._dialect.restoring(self.effect.tables, rows), relay)).ok:
            return result
        return await offload(rows, self._done, rows, [])

    async def _rebased(self) -> tuple[list[Row], str]:
        """The undo's changes to the rows as they are now, and a sentence on those that no longer allow it."""
        rows, changed = [], []
        for name, table in self.effect.tables.items():
            own = [row for row in self.effect.rows or () if row.table == name]
            keys = [{each: (row.before or row.after or {})[each] for each in table["key"]} for row in own]
            found = await self._dialect.current(self._database, table, keys) if own else []
            stored = {key_of(table["key"], each): each for each in found}
            for row, key in zip(own, keys, strict=True):
                now, old, new = stored.get(tuple(key.values())), row.before or {}, row.after or {}
                columns = {each for each in old if not new or old[each] != new[each]}.difference(table["generated"])
                differs = now and any(now.get(each) != old[each] for each in columns if each not in table["stamped"])
                if differs or (now is None) != (row.before is None):
                    changed.append(f"`{self._name(row)}`")
                rows.append(Row(name, now, now | {each: new[each] for each in columns} if now and new else row.after))
        conflicts = f"These rows have changed since: {', '.join(first_few(changed, 5))}." if changed else ""
        return [row for row in rows if row.before != row.after], conflicts


async def with_rows(context: CallContext, visit: Visit, call: BackendCall) -> BackendCall:
    """A step's call, made to check or to restore the step's `rows` if it has any."""
    if not (isinstance(step := visit.step, UndoStep) and step.rows):
        return call
    if not call.tool.spec.sql:
        raise Refusal(Status.FAILED, f"The undo needs the key `sql` of `{call.tool.id}`, which this policy lacks.")
    change, stored = SqlChange(context, call), step.rows.render(visit.scope)
    await offload(stored, change.restore, stored, only_looks=step.dry_run)
    return change.call


def rows_of(tool: Tool, result: Result) -> list[Json]:
    """The rows in an answer of a tool that carries SQL."""
    assert tool.spec.sql
    rows = tool.spec.sql.rows.render({"result": result})
    if not isinstance(rows := rows_in(rows) if isinstance(rows, str) else rows, list):
        raise ExpressionError(f"The `sql.rows` of `{tool.id}` gives no list of rows.")
    return rows


@functools.cache
def _spec_for(tool: str) -> ToolSpec:
    step = {"call": tool, "rows": "${{ result.rows }}"}
    undo = [
        step | {"id": "look", "with": "${{ _sql.look }}", "dryRun": True},
        {"require": "look.text == ''", "message": "${{ look.text }}"},
        step | {"with": "${{ _sql.undo }}", "idempotent": True},
    ]
    shown = {"impact": "${{ _sql.impact }}", "pin": "${{ _sql.pin }}", "touches": "_sql.names"}
    leaves = "A trigger sets ${{ _sql.stamped }} anew when the rows are put back."
    return ToolSpec.model_validate(shown | {"undo": undo, "leaves": leaves})
