"""One rule on an Open Policy Agent server."""

import asyncio
from collections.abc import Mapping
from typing import Any

import aiohttp
from opa_client.opa_async import AsyncOpaClient

from cutonce_adapters.base import Json


class OpaError(Exception):
    """The rule has no value to go by."""


class OpaRule:
    def __init__(self, url: str, rule: str, headers: Mapping[str, str], timeout: float) -> None:
        self._rule = rule
        self._timeout = timeout
        self._client = AsyncOpaClient(  # type: ignore[no-untyped-call]
            ssl=url.startswith("https:"), headers=dict(headers), retries=0, timeout=timeout
        )
        # The client's own arguments cannot spell a path prefix or an IPv6 address.
        self._client.root_url = f"{url.rstrip('/')}/v1"

    async def open(self) -> None:
        await self._client.__aenter__()  # type: ignore[no-untyped-call]

    async def close(self) -> None:
        await self._client.close_connection()  # type: ignore[no-untyped-call]

    async def evaluate(self, document: Json) -> Any:
        # Without this option, a builtin that errs makes its rule quietly not apply.
        strict: Json = {"strict-builtin-errors": "true"}
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._client.query_rule(document, self._rule, query_params=strict)
        except TimeoutError:
            raise OpaError(f"it did not answer within {self._timeout:g} s") from None
        except aiohttp.ClientResponseError as error:
            raise OpaError(f"it answered HTTP {error.status}, and its log may say why") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise OpaError(f"it cannot be reached ({type(error).__name__})") from None
        if not isinstance(reply, dict) or "result" not in reply:
            raise OpaError(f"the rule `{self._rule}` is undefined")
        return reply["result"]
