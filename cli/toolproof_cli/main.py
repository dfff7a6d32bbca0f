"""The `toolproof` command."""

import sys
from importlib import import_module
from importlib.util import find_spec

# A command's name, and its module in `toolproof_cli.commands`, which defines `command`.
COMMANDS = {
    "up": "up",
    "import": "import_files",
    "report": "report",
    "export": "export",
    "compare": "compare",
    "replay": "replay",
    "collect": "collect",
    "process": "process",
    "dashboard": "dashboard",
    "sql": "sql",
    "rebuild": "rebuild",
    "erase": "erase",
    "demo": "demo",
    "lint": "lint",
    "mcp": "mcp",
}


def main() -> None:
    if find_spec("typer") is None or find_spec("clickhouse_connect") is None:
        sys.exit(
            "toolproof: this command needs the server extra. From the project's folder, run:\n"
            '  pip install ".[server]"'
        )
    import typer

    from toolproof_cli.errors import EXPECTED_ERRORS

    app = typer.Typer(
        help="Audit and observe AI agents' tool calls.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    # Loading only the command that was asked for keeps its start short.
    asked = [name for name in sys.argv[1:2] if name in COMMANDS]
    for name in asked or COMMANDS:
        module = import_module(f"toolproof_cli.commands.{COMMANDS[name]}")
        app.command(name, **getattr(module, "OPTIONS", {}))(module.command)
    try:
        app(prog_name="toolproof")
    except EXPECTED_ERRORS as error:
        print(f"toolproof: {error}", file=sys.stderr)
        sys.exit(2)
