"""What the demo shows. Every answer and figure comes from the proxy and the backend as they run."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from rich.text import Text

import cutonce.demo
from cutonce.approvals import actions
from cutonce.backends.launcher import Launcher
from cutonce.cli import terminal
from cutonce.demo.agent import Agent
from cutonce.demo.backend import Ads, application
from cutonce.ledger.ledger import Ledger
from cutonce.policy.loading import load
from cutonce.proxy.proxy import Proxy
from cutonce.server.app import hosting, listening
from cutonce_adapters.wire import to_text

POLICY = Path(cutonce.demo.__file__).with_name("ads.yaml")
SCRIPT_POLICY = POLICY.with_name("script.yaml")
SCRIPT = """\
for unit in list_ad_units()["adUnits"]:
    for each in get_ecpm_floors(adUnitId=unit)["floors"]:
        if each["floor"] != 2:
            set_ecpm_floor(adUnitId=unit, network=each["network"], floor=2)"""
_ANY_PORT = "127.0.0.1:0"


@contextlib.asynccontextmanager
async def stage(ads: Ads, policy: Path = POLICY) -> AsyncIterator[tuple[str, str, Ledger]]:
    """Yields the backend's URL, the proxy's, and a ledger that is thrown away afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        async with (
            hosting(application(ads), _ANY_PORT) as backend,
            Ledger(f"sqlite:///{folder}/ledger.db") as ledger,
            Proxy(load(policy, {"ADS_URL": f"{backend}/mcp"}), ledger, Launcher()) as proxy,
            listening(proxy, _ANY_PORT) as front,
        ):
            yield f"{backend}/mcp", f"{front}/mcp", ledger


async def tell() -> None:
    ads = Ads()
    async with stage(ads) as (_, url, ledger), Agent(url) as agent:
        terminal.console().print(f"The backend has five fine-grained tools. The agent sees: {', '.join(agent.tools)}.")

        _scene("1. A write previews first")
        await _call(agent, "align_ecpm_floors", adUnitId="home", targetFloor=2)
        _backend("home", ads.floors["home"])

        _scene("2. The same call with dryRun: false applies the plan")
        await _call(agent, "align_ecpm_floors", adUnitId="home", targetFloor=2, dryRun=False)
        _backend("home", ads.floors["home"])

        _scene("3. The third write fails, so the first two are undone")
        ads.locked.add(("feed", "comet"))
        _backend("feed", ads.floors["feed"])
        await agent.call("align_ecpm_floors", adUnitId="feed", targetFloor=2)
        await _call(agent, "align_ecpm_floors", adUnitId="feed", targetFloor=2, dryRun=False)
        _backend("feed", ads.floors["feed"])

        _scene("4. A fine-grained call is rewritten into the intent")
        await _call(agent, "set_ecpm_floor", adUnitId="video", network="beacon", floor=5)
        _backend("video", ads.floors["video"])

        _scene("5. A destructive call waits for a person")
        token = (await _call(agent, "disable_mediation_group", groupId="g1"))["confirmToken"]
        _backend("enabled groups", list(ads.groups))
        _say("person", f"cutonce approve {token}   (scripted here)", "magenta")
        await actions.approve(ledger, await ledger.plans.find(token), "demo")
        await _call(agent, "disable_mediation_group", groupId="g1", confirmToken=token)
        _backend("enabled groups", list(ads.groups))

    _scene("6. With no intent written, the agent's own script becomes one plan")
    await _script()

    _scene("Measured: align the four floors of one ad unit")
    await _measure()


async def _script() -> None:
    ads = Ads()
    async with stage(ads, SCRIPT_POLICY) as (_, url, _), Agent(url) as agent:
        _say("agent", "script", "cyan")
        for line in SCRIPT.splitlines():
            _say("", line, "cyan")
        plan = _show((await agent.call("script", code=SCRIPT)).data)
        _backend("floors in use", sorted({floor for unit in ads.floors.values() for floor in unit.values()}))
        await _call(agent, "apply", planId=plan["planId"])
        _backend("floors in use", sorted({floor for unit in ads.floors.values() for floor in unit.values()}))


async def _measure() -> None:
    async with stage(Ads()) as (url, _, _), Agent(url) as direct:
        for each in (await direct.call("get_ecpm_floors", adUnitId="feed")).data["floors"]:
            await direct.call("set_ecpm_floor", adUnitId="feed", network=each["network"], floor=2)
    async with stage(Ads()) as (_, url, _), Agent(url) as guarded:
        await guarded.call("align_ecpm_floors", adUnitId="feed", targetFloor=2)
        await guarded.call("align_ecpm_floors", adUnitId="feed", targetFloor=2, dryRun=False)
    headings = ["", "calls", "definition bytes", "bytes read over all turns"]
    agents = {"without the proxy": direct, "with the proxy": guarded}
    rows = [(name, each.calls, f"{each.definition_bytes:,}", f"{each.bytes_read:,}") for name, each in agents.items()]
    terminal.print_table(headings, rows, right=headings[1:])
    terminal.console().print(
        "The preview is counted. The agent is scripted, so this measures the protocol, not a model.", style="dim"
    )


async def _call(agent: Agent, tool: str, **args: Any) -> Any:
    _say("agent", f"{tool} {to_text(args)}", "cyan")
    return _show((await agent.call(tool, **args)).data)


def _show(answer: Any) -> Any:
    _say("cutonce", answer.get("status") or to_text(answer), "yellow")
    entries = answer.get("plan", []) if "calls" not in answer else answer.get("changes", [])
    for entry in entries if answer.get("status") not in ("applied", "rolled_back") else []:
        _say("", to_text(entry))
    for key in ("calls", "impact", "reason", "next"):
        if key in answer:
            _say("", f"{key}: {to_text(answer[key])}")
    return answer


def _backend(name: str, state: Any) -> None:
    _say("backend", f"{name}: {to_text(state)}", "green")


def _scene(title: str) -> None:
    terminal.console().print(f"\n{title}", style="bold")


def _say(who: str, what: str, style: str = "") -> None:
    terminal.console().print(Text.assemble((f"  {who:<9}", style), what), soft_wrap=True)
