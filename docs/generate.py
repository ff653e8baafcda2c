"""Fills the marked parts of the reference pages from the schemas, the functions and the commands' help."""

import inspect
import json
import re
from collections import Counter
from pathlib import Path

import click

from cutonce.authoring.schema import schema_of
from cutonce.authoring.test_file import SuiteSpec
from cutonce.cli import main
from cutonce.policy.expressions import added_functions
from cutonce.policy.model import Policy

PAGES = [Path(__file__).parent / name for name in ("policy-reference.md", "commands.md")]
MARKED = re.compile(r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

# Shapes that several keys take. Any other shape is headed by the path of its key.
HEADINGS = {"Step": "Steps", "UndoStep": "Undo steps", "ApplyStep": "Write steps", "WriteTool": "Resource tools"}
GATES = ["allow", "preview", "confirm", "approve", "deny"]
TYPES = {
    ("string",): "text",
    ("object",): "map",
    ("string", "boolean"): "expression",
    ("object", "string"): "template map",
    ("string", "integer", "boolean"): "text",
}
# Functions whose implementation has no docstring that is meant for a policy's author.
FUNCTIONS = {
    "abs": ("n", "The absolute value."),
    "called": ("glob", "Whether a matching `backend.tool` has answered in this session."),
    "fromJson": ("text", "The parsed value."),
    "sha256": ("text", "The text's digest, in hexadecimal."),
    "shellRisk": ("command", "A shell command's risk: `read`, `reversible` or `destructive`."),
}


def table(header, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def paragraphs(text):
    return [" ".join(each.split()) for each in inspect.cleandoc(text or "").split("\n\n")]


def link(heading):
    return f"[{heading}](#{re.sub(r'[^a-z -]', '', heading.lower()).replace(' ', '-')})"


def shapes_in(schema):
    return re.findall(r'"#/\$defs/(\w+)"', json.dumps(schema))


class Keys:
    """A table for each shape in a JSON Schema."""

    def __init__(self, schema, untyped):
        self.shapes = schema["$defs"]
        self.untyped = untyped
        self.headings = {}
        self.described = {}
        self._find(schema, ())

    def _find(self, shape, path):
        for key, schema in shape["properties"].items():
            for name in shapes_in(schema):
                if "properties" in self.shapes[name] and name not in self.headings:
                    below = () if name in HEADINGS else (*path, key)
                    self.headings[name] = HEADINGS.get(name, f"`{'.'.join(below)}`")
                    self._find(self.shapes[name], below)

    def type_of(self, schema):
        if "$ref" in schema:
            [name] = shapes_in(schema)
            return link(self.headings[name]) if name in self.headings else self.type_of(self.shapes[name])
        if examples := schema.get("examples"):
            return "size" if "16MiB" in examples else "duration"
        if "anyOf" in schema:
            types = dict.fromkeys(self.type_of(each) for each in schema["anyOf"] if each.get("type") != "null")
            short = ("list" if each.removeprefix("list of ") in types.keys() - {each} else each for each in types)
            return " or ".join(dict.fromkeys(short))
        if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
            return "gate" if values == GATES else ", ".join(map(literal, values))
        if "items" in schema:
            return f"list of {self.type_of(schema['items'])}"
        if isinstance(values := schema.get("additionalProperties"), dict):
            return f"map of {self.type_of(values)}"
        types = schema.get("type", [])
        types = tuple(each for each in ([types] if isinstance(types, str) else types) if each != "null")
        return "regex" if schema.get("format") == "regex" else TYPES.get(types, " or ".join(types) or self.untyped)

    def row(self, shape, key):
        schema = shape["properties"][key]
        inner = [each for each in (schema, *schema.get("anyOf", ())) if "description" in each]
        inner += [self.shapes[name] for name in shapes_in(schema) if name in self.headings]
        meaning = paragraphs(inner[0].get("description"))[0] if inner else ""
        if inner and "properties" in inner[0]:
            meaning = re.split(r"(?<=\.) ", meaning)[0]
        kind, default = self.type_of(schema), schema.get("default", schema.get("anyOf", [{}])[0].get("default"))
        if kind == "size" and default and default % 1024 == 0:
            default = f"{default >> 20}MiB" if default % 2**20 == 0 else f"{default >> 10}KiB"
        shown = "" if default in (None, "", []) else literal(default)
        return f"`{key}`", kind, "required" if key in shape.get("required", ()) else shown, meaning

    def table(self, shape, keys=None):
        rows = [self.row(shape, key) for key in keys or shape["properties"]]
        if any(default for _, _, default, _ in rows):
            return table(("Key", "Type", "Default", "Meaning"), rows)
        return table(("Key", "Type", "Meaning"), [(key, kind, meaning) for key, kind, _, meaning in rows])

    def sections(self):
        for name, heading in self.headings.items():
            shape, own, shared = self.shapes[name], [], {}
            for key in shape["properties"]:
                first = self.described.setdefault(self.row(shape, key), heading)
                (own if first == heading else shared.setdefault(first, [])).append(key)
            yield f"### {heading}"
            yield from paragraphs(shape.get("description"))
            yield self.table(shape, own) if own else ""
            also = (f"{', '.join(map(literal, keys))} as in {link(first)}" for first, keys in shared.items())
            yield f"It {'also takes' if own else 'takes'} {'; '.join(also)}." if shared else ""


def literal(value):
    if isinstance(value, list):
        return ", ".join(map(literal, value))
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def policy():
    schema = schema_of(Policy)
    keys = Keys(schema, untyped="template")
    for_packs = schema["dependentSchemas"]["backends"]["properties"]
    yield keys.table(schema, [key for key in schema["properties"] if key not in for_packs])
    yield from keys.sections()
    yield "## Packs"
    yield (
        "A pack is a policy for one server, which it calls `self`. It has no `backends`, and takes "
        f"{literal(list(for_packs))} at its top, as in {link('`backends`')}."
    )


def tests():
    schema = schema_of(SuiteSpec)
    keys = Keys(schema, untyped="any")
    yield keys.table(schema)
    yield from keys.sections()


def functions():
    rows = []
    for name, overloads in sorted(added_functions().items()):
        if re.fullmatch(r"[a-z]\w*", name):  # The rest are operators, guards and overloads of CEL's own.
            function = overloads[-1][2]
            parameters, meaning = FUNCTIONS.get(name) or (
                ", ".join(list(inspect.signature(function).parameters)[: len(overloads[-1][1])]),
                paragraphs(function.__doc__)[0],
            )
            rows.append((f"`{name}({parameters})`", meaning))
    yield table(("Function", "Gives"), rows)


def visible(command, parent):
    """The context of a command, and of each command below it."""
    context = click.Context(command, parent, command.name)
    yield context
    for each in getattr(command, "commands", {}).values():
        yield from () if each.hidden else visible(each, context)


def flags(context):
    records = (each.get_help_record(context) for each in context.command.params if isinstance(each, click.Option))
    for flag, meaning in filter(None, records):
        meaning = re.sub(r"\[default: ([^];]+).*\]$", r"Default: \1.", meaning)
        meaning = re.sub(r"\[[^]]*x[<>]=?\d+\]$", "", meaning)
        yield re.sub(r"INTEGER( RANGE)?", "N", flag), " ".join(meaning.split())


def commands():
    root = click.Context(main, info_name="cutonce")
    sections = {
        heading: [context for name in names for context in visible(main.commands[name], root)]
        for heading, names in main.sections.items()
    }
    uses = Counter(flag for contexts in sections.values() for context in contexts for flag in flags(context))
    shared = [flag for flag, count in uses.most_common() if count > 2]
    yield "## Shared flags"
    yield table(("Flag", "Meaning"), [(f"`{flag}`", meaning) for flag, meaning in shared])
    for heading, contexts in sections.items():
        yield f"## {heading}"
        for context in contexts:
            command = context.command
            short = [
                f"[{re.sub(r', --[a-z]+', '', flag)}]" for flag, meaning in flags(context) if (flag, meaning) in shared
            ]
            own = [f"- `{flag}`: {meaning}" for flag, meaning in flags(context) if (flag, meaning) not in shared]
            usage = [
                context.command_path,
                *short,
                *(["[FLAGS]"] if own else []),
                *command.collect_usage_pieces(context)[1:],
            ]
            yield f"### {context.command_path.removeprefix('cutonce ')}"
            yield f"`{' '.join(usage)}`"
            yield " ".join(paragraphs(command.help))
            yield "\n".join(own)


def generated(page):
    def fill(found):
        part = {each.__name__: each for each in (policy, tests, functions, commands)}[found[2]]
        return found[1] + "\n" + "\n\n".join(filter(None, part())) + "\n\n" + found[3]

    return MARKED.sub(fill, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(generated(page), encoding="utf-8")
