"""A tool's result as text and media, which is all that a model can be given."""

import base64
from collections.abc import Collection
from typing import Any, NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.wire import listed, member, to_text

IMAGES = frozenset(["image/gif", "image/jpeg", "image/png", "image/webp"])
PDF = "application/pdf"


class Media(NamedTuple):
    type: str
    data: str
    """In base64."""

    @property
    def url(self) -> str:
        return f"data:{self.type};base64,{self.data}"


class Output(NamedTuple):
    parts: list[str | Media]
    failed: bool

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def media(self) -> list[Media]:
        return [part for part in self.parts if isinstance(part, Media)]


def output(result: Json, carried: Collection[str], largest_image: int | None) -> Output:
    """Takes a result in MCP's shape. Media of a type that is not `carried` is described in words."""
    blocks = listed(result, "content")
    parts = [_part(block, carried, largest_image) for block in blocks]
    if result.get("structuredContent") is not None and not any(map(_is_text, blocks)):
        parts.insert(0, to_text(result["structuredContent"]))
    found = Output(parts, bool(result.get("isError")))
    if found.failed and not found.text.strip():
        return Output(["The tool failed, and did not say why.", *found.media], True)
    return found


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and isinstance(block.get("text"), str) and bool(block["text"])


def _part(block: Any, carried: Collection[str], largest_image: int | None) -> str | Media:
    if not isinstance(block, dict):
        return to_text(block)
    held = member(block, "resource") or block
    if isinstance(held.get("text"), str):
        return str(held["text"])
    if not isinstance(data := held.get("blob", held.get("data")), str):
        return to_text(block)  # A link, or a kind unknown to us. Its fields are shown as they are.
    kind = str(held.get("mimeType") or "data").partition(";")[0].strip().lower()
    data = "".join(data.split())
    # One attachment that the vendor refuses fails every later request of the conversation.
    try:
        size = len(base64.b64decode(data, validate=True))
    except ValueError:
        return f"[Left out: {kind} that is not valid base64.]"
    if size and kind in carried and not (kind in IMAGES and largest_image and len(data) > largest_image):
        return Media(kind, data)
    source = f" from {held['uri']}" if "uri" in held else ""
    return f"[Left out: {size:,} bytes of {kind}{source}, which cannot be shown here.]"
