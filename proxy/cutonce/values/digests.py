"""Digests of JSON values that do not depend on how the values were written."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

_encode = msgspec.json.Encoder(order="sorted").encode


def whole_numbers(value: Any) -> Any:
    """JSON has one kind of number, so `2.0` becomes `2` and the two never tell calls apart."""
    if isinstance(value, dict):
        return {key: each if type(each) is str else whole_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [whole_numbers(each) for each in value]
    return int(value) if type(value) is float and value.is_integer() and abs(value) < 2**63 else value


def digest(value: Any) -> str:
    return hashlib.sha256(_encode(whole_numbers(value))).hexdigest()


def digest_of(identity: str) -> str:
    """A backend's identity is a digest, and then words for people."""
    return identity.partition(" ")[0]


def digests(backend_ids: Mapping[str, str]) -> dict[str, str]:
    return {name: digest_of(identity) for name, identity in backend_ids.items()}
