"""Where the `cutonce` command starts. A hook runs before each of an agent's calls, so it skips the parser."""

import sys


def main() -> None:
    match sys.argv[1:]:
        case ["hook", client, *rest] if not rest or (len(rest) == 2 and rest[0] in ("-c", "--config")):
            from cutonce.hooks import command

            if client in command.NAMES:
                sys.exit(command.answer(client, rest[1] if rest else None))
    from cutonce import cli

    cli.main(prog_name="cutonce")


if __name__ == "__main__":
    main()
