"""An inverse as an entry under `tools`. Each stands alone, so that a person can change or remove any one."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from cutonce.onboarding.openapi.endpoint import Endpoint
from cutonce.onboarding.openapi.inverses import NAMES, Creation, Edit, Reference, is_secret
from cutonce.policy.writer import comment, flow, scalar, selector
from cutonce.values.secrets import may_name_secret
from cutonce_adapters.openapi.description import VARIABLE

_BOOKKEEPING = re.compile(r"updated|modified|^etag$|version$", re.I)
"""Fields that a change and its undo together leave changed."""

# What an undo takes from `plan` makes the plan stale when it changes. So `old` is named in `after`.
_EDIT = """\
plan:
  - {id: address, value: %(address)s}
  - {id: before, call: %(read)s, with: "${{ address }}", allowError: ^HTTP 404}
  - {id: shown, value: "${{ before.ok ? before.data : {} }}"}
  - {id: given, value: "${{ args.filter(f, !(f in address)) }}"}
  - id: restorable
    value: %(fields)s
  - id: undoable
    value: ${{ %(undoable)s }}
impact: "${{ given.transformMapEntry(i, f, {f: {'before': shown[?f].orValue(null), 'after': args[f]}}) }}"
destructiveWhen: "!undoable"
%(pin)safter:
  - {id: old, value: "${{ shown }}"}
  - {id: written, call: %(read)s, with: "${{ address }}"}
  - {id: changed, value: "${{ restorable.filter(f, %(sent)s || f in differences(old, written.data)) }}"}
undo:
  - {require: undoable, message: The old values cannot be put back.}
  - {id: current, call: %(read)s, with: "${{ address }}"}
  - require: "!sets.intersects(changed, differences(written.data, current.data))"
    message: Someone has changed the same fields since.
  - id: restore
    call: %(write)s
    with: "${{ (address.map(f, f) + changed).transformMapEntry(i, f, {f: f in address ? address[f] : old[f]}) }}"
  - {id: restored, when: restore.ok, call: %(read)s, with: "${{ address }}"}
  - require: "!sets.intersects(changed, differences(old, restored.data))"
    message: The service did not take all of the old values.
"""
_PIN = """\
pin: >-  # A list may come in any order.
  ${{ given.map(f, cel.bind(v, shown[?f].orValue(null), f in restorable && type(v) == list ? v.sort() : v)) }}
"""
_CREATION = """\
after:
  - {id: address, value: %(address)s}
  - {id: created, call: %(read)s, with: "${{ address }}"}
undo:
  - {id: current, call: %(read)s, with: "${{ address }}"}
  - id: changed
    value: ${{ differences(created.data, current.data)%(heeded)s }}
  - require: %(same)ssize(changed) == 0
    message: It is no longer as it was made, so it stays. It differs in ${{ changed }}.
  - {call: %(delete)s, with: "${{ address }}"}
"""
_SIDE_EFFECTS = """\
  - require: >-
      !intersect(differences(old, written.data), differences(old, restored.data))
      .exists(f, f.matches('^(%s)'))
    message: The write also changed a field that cannot be put back.
"""


def entry(backend: str, inverse: Edit | Creation) -> Iterator[str]:
    """The lines under the tool's name."""
    write = inverse.write
    if secrets := [name for name in write.body if is_secret(name, write.argument(name))]:
        yield f"redact: {flow(secrets)}"
    yield from _edit(backend, inverse) if isinstance(inverse, Edit) else _creation(backend, inverse)


def _edit(backend: str, edit: Edit) -> Iterator[str]:
    write, by_reason = edit.write, defaultdict(list)
    for name, reason in edit.others.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        yield from map(comment, textwrap.wrap(f"No undo if it sets {' or '.join(names)}, as {reason}.", 110))
    yield _touches(write)
    is_known = "shown[?f].orValue(null) != null"
    if nullable := [name for name in edit.fields if write.argument(name).nullable]:
        is_known = f"{is_known} || f in shown && f in {nullable}"
    # A PUT makes what is not there. A PATCH fails, unless an earlier write of the same script makes the thing.
    undoable = f"given.all(f, f in restorable && (!before.ok || {is_known}))"
    if write.method == "PUT":
        undoable = f"before.ok && given.all(f, f in restorable && ({is_known}))"
    parts = {
        "address": _arguments({name: ("args", name) for name in write.address.values()}),
        "read": scalar(f"{backend}.{edit.read.name}"),
        "write": scalar(f"{backend}.{write.name}"),
        "fields": "\n      ".join(textwrap.wrap(flow(edit.fields), 104, break_on_hyphens=False)),
        "undoable": undoable,
        "pin": _PIN if any(write.argument(name).kind == "array" for name in edit.fields) else "",
        "sent": f"({is_known})" if write.method == "PUT" else "f in given",
    }
    yield from (_EDIT % parts).splitlines()
    # Some services clear what a PATCH leaves out.
    if shown := {name: shape for name, shape in edit.read.answer.members.items() if name in edit.others}:
        objects = [name for name, shape in shown.items() if shape.kind == "object" and "id" not in shape.members]
        patterns = [*(f"{name}$" for name in shown), *(f"{name}[.]" for name in objects)]
        yield from (_SIDE_EFFECTS % "|".join(patterns)).splitlines()


def _creation(backend: str, creation: Creation) -> Iterator[str]:
    write, read = creation.write, creation.read
    # The collection alone would make every later creation in it look like a change to the same thing.
    texts = [name for name in write.body if write.argument(name).kind == "string" and not may_name_secret(name)]
    naming = [name for each in NAMES for name in texts if name.endswith(each)]
    name = next((name for name in naming if name in write.required), next(iter(naming), None))
    own = f"/${{{{ args[?'{name}'].orValue('') }}}}" if name else ""
    yield _touches(write, own)
    members = {name: each for name, each in read.answer.members.items() if name.isidentifier() and name.isascii()}
    ignored = [f"{name}$" for name in members if _BOOKKEEPING.search(name)]
    # Another thing that it shows, such as its owner, has a life of its own. Only which one it is counts.
    ignored += [f"{name}[.]" for name, each in members.items() if "id" in each.members]
    parts = {
        "address": _arguments(creation.address),
        "delete": scalar(f"{backend}.{creation.delete.name}"),
        "read": scalar(f"{backend}.{read.name}"),
        "heeded": f".filter(f, f.endsWith('.id') || !f.matches('^({'|'.join(ignored)})'))" if ignored else "",
        "same": "current.data.id == result.data.id && " if "id" in members.keys() & write.answer.members else "",
    }
    yield from (_CREATION % parts).splitlines()


def _touches(write: Endpoint, below: str = "") -> str:
    """Its path with the arguments in it. It has no slash in front, which would make it a file's."""
    pieces = VARIABLE.split(write.path.strip("/"))
    thing = "".join(
        _hole(("args", write.address[piece])) if i % 2 else re.sub(r"[${}]", "_", piece)
        for i, piece in enumerate(pieces)
    )
    return f"touches: {scalar(thing + below if pieces[1:] or below else ascii(thing))}"


def _arguments(address: dict[str, Reference]) -> str:
    return flow({name: _hole(at) for name, at in address.items()})


def _hole(at: Reference) -> str:
    return f"${{{{ {at[0]}{selector(at[1:])} }}}}"
