"""Tells people what needs them: in the log at once, and from the ledger on each channel. No call waits for that."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from cutonce.approvals.notice import Notice, sentence
from cutonce.engine.reporting.offers import console_link
from cutonce.engine.runtime import Runtime
from cutonce.engine.sending import retry_seconds
from cutonce.ledger.deliveries import Delivery
from cutonce.ledger.events import Event
from cutonce.ledger.records import LedgerError
from cutonce.policy.settings import NEEDS_A_PERSON, Approvals, Slack
from cutonce.values.digests import digest
from cutonce_adapters.base import Failure, Json
from cutonce_adapters.tasks import Tasks

log = logging.getLogger(__name__)

DELAYS = (1.0, 5.0, 25.0, 120.0)
"""Seconds to wait before each retry."""
POLL = 0.5
"""For the events that other processes append."""
SLACK_PAUSE = 1.2
"""Slack takes a post a second in a channel, and 50 updates a minute."""
_LONGEST_WAIT = 3600.0
_PATIENCE = 86400.0
"""Until an event is this old, an answer that says when to come back costs it no try."""
_TIMEOUT = 10.0
_LEASE = 2 * _TIMEOUT
_AT_ONCE = {"webhook": 16, "slack": 1, "desktop": 16}
"""For each channel, so that one which hangs holds up no other."""
_LEVELS = {"pending": logging.INFO, "tripwire": logging.WARNING, "needs_attention": logging.ERROR}
_PLACES = {"webhook": "the webhook", "slack": "Slack", "desktop": "the desktop"}


def log_event(kind: str, details: Json) -> None:
    """For an event that this process has just had."""
    log.log(_LEVELS[kind], "%s", sentence(kind, details))


class Notifier:
    def __init__(self, current: Callable[[], Runtime]) -> None:
        self._current = current
        self._wake = asyncio.Event()
        self._sending = {channel: Tasks() for channel in _PLACES}
        self._listener = Tasks()
        self._slack: Slack | None = None
        """The settings that the listener was started with."""

    def wake(self) -> None:
        self._wake.set()

    async def keep_delivering(self) -> None:
        """With no channel, it sleeps until the policy changes."""
        while True:
            self._wake.clear()
            approvals = self._current().catalog.policy.approvals
            await self._listen(approvals.slack)
            await self._start_what_is_due()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL if approvals.channels else None):
                    await self._wake.wait()

    async def close(self) -> None:
        """What is not sent within moments stays in the ledger, for the next proxy."""
        await self._listener.cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self._start_what_is_due()
                while any(self._sending.values()):
                    await asyncio.gather(*(each.drain(None) for each in self._sending.values()))
                    await self._start_what_is_due()
        await asyncio.gather(*(each.cancel() for each in self._sending.values()))

    async def _listen(self, settings: Slack | None) -> None:
        if settings != self._slack:
            await self._listener.cancel()
            self._slack = settings
            if settings:
                from cutonce.approvals import slack

                self._listener.spawn(slack.listen(settings, self._current, self.wake))

    async def _start_what_is_due(self) -> None:
        runtime = self._current()
        ledger, channels = runtime.ledger, runtime.catalog.policy.approvals.channels
        if not channels:
            return
        with contextlib.suppress(LedgerError):  # Recovery reports that the ledger is down.
            await ledger.plans.expire_lapsed()
            for each in await ledger.deliveries.backlog(channels):
                sending, most = self._sending[each.channel], _AT_ONCE[each.channel]
                if each.due_at <= ledger.clock() and len(sending) < most and runtime.holds(each.backend_ids):
                    sending.spawn(self._take(runtime, each))

    async def _take(self, runtime: Runtime, delivery: Delivery) -> None:
        with contextlib.suppress(LedgerError):  # It is due again when its lease ends.
            if event := await runtime.ledger.deliveries.claim(delivery, _LEASE):
                asked = await _deliver(runtime, delivery, event)
                if delivery.channel == "slack" and asked is not None:
                    await asyncio.sleep(max(asked, SLACK_PAUSE))  # Its other messages wait for this task.
                self.wake()


async def _deliver(runtime: Runtime, delivery: Delivery, event: Event) -> float | None:
    """Returns the seconds that the receiver asked to be left alone, or None if it need not be."""
    deliveries, approvals = runtime.ledger.deliveries, runtime.catalog.policy.approvals
    receipt = asked = None
    try:
        if notice := await _notice(runtime, delivery, event):
            receipt = await asyncio.wait_for(_send(approvals, delivery, notice, event), _TIMEOUT)
    except (Failure, TimeoutError) as failure:
        error = failure if isinstance(failure, Failure) else Failure("it did not answer", status=408)
        asked = min(retry_seconds(error.retry_after, now := runtime.ledger.clock()), _LONGEST_WAIT)
        may_pass = error.status >= 500 or error.status in (408, 429) if error.status else delivery.channel != "desktop"
        failed = asked <= 0 or now - event.at > _PATIENCE
        if may_pass and (not failed or delivery.failures < len(DELAYS)):
            await deliveries.postpone(delivery, max(asked, DELAYS[delivery.failures if failed else 0]), failed=failed)
            return asked
        log.error("a notification did not reach %s: %s", _PLACES[delivery.channel], error)
        runtime.metrics.events_lost.labels(delivery.channel).inc()
    await deliveries.settle(delivery, receipt or delivery.receipt)
    return asked if receipt is None else 0


async def _notice(runtime: Runtime, delivery: Delivery, event: Event) -> Notice | None:
    """None if its plan is past retention."""
    notice_id = digest([delivery.topic, delivery.event_id, event.at])[:32]
    if event.plan_id is None:
        return Notice(notice_id, event.kind, event.details or {}, None, None)
    if (plan := await runtime.ledger.plans.get(event.plan_id)) is None:
        return None
    details = {"planId": plan.id, "tool": plan.tool, "caller": plan.caller, "by": event.who}
    details["state"] = (event.details or {}).get("state")
    link = console_link(runtime.catalog.policy, plan.id)
    return Notice(notice_id, event.kind, {key: each for key, each in details.items() if each is not None}, link, plan)


async def _send(approvals: Approvals, delivery: Delivery, notice: Notice, event: Event) -> Json | None:
    """Each channel's code is loaded only if a policy uses it."""
    if delivery.channel == "slack" and approvals.slack:
        from cutonce.approvals import slack

        return await slack.tell(approvals.slack, notice, delivery.receipt)
    if delivery.channel == "webhook" and approvals.webhook:
        from cutonce.approvals import webhook

        # Where several must approve, the plan is approved by the last of them.
        if notice.kind in approvals.webhook.events and (event.details or {}).get("final", True):
            await webhook.post(approvals.webhook, notice)
    elif notice.kind in NEEDS_A_PERSON and not notice.is_moot:
        from cutonce.approvals import desktop

        await desktop.show(notice)
    return None
