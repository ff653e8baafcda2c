"""The `cutonce` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import click

from cutonce.cli import console, hook, init, insight, log, login, plans, policy, serve, sessions, standing
from cutonce.cli.common import Cutonce
from cutonce.version import __version__


@click.group(cls=Cutonce, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="cutonce %(version)s")
def main() -> None:
    """Measure as often as you like, cut once: a proxy between an agent and its tools."""


main.add_section("Running", serve.demo, serve.wrap, serve.serve, hook.hook, serve.call, login.login, login.logout)
main.add_section(
    "Deciding", plans.pending, plans.show, plans.approve, plans.reject, plans.resolve, console.console, log.log
)
main.add_section(
    "Standing decisions", standing.grants, standing.revoke, standing.freeze, standing.unfreeze, standing.abort
)
main.add_section("Taking back", sessions.sessions, sessions.diff, sessions.undo, sessions.rewind)
main.add_section(
    "Writing a policy",
    *(init.init, init.learn, init.classify),
    *(policy.check, policy.explain, policy.test, policy.verify, policy.schema, policy.lock),
)
main.add_section("Measuring", insight.usage, insight.suggest, insight.replay, insight.compare)
