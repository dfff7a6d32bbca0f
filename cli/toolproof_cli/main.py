"""The `toolproof` command."""

import errno
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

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

    @app.callback()
    def options(
        version: bool = typer.Option(
            False, "--version", callback=_show_version, is_eager=True, help="Print the version."
        ),
    ) -> None:
        pass

    # Loading only the command that was asked for keeps its start short.
    asked = [name for name in sys.argv[1:2] if name in COMMANDS]
    for name in asked or COMMANDS:
        module = import_module(f"toolproof_cli.commands.{COMMANDS[name]}")
        app.command(name, **getattr(module, "OPTIONS", {}))(module.command)
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115 (it was closed: `>&-`)
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal has every letter.
    try:
        try:
            app(prog_name="toolproof")
        finally:
            sys.stdout.flush()
    except EXPECTED_ERRORS as error:
        _fail(str(error))
    except UnicodeEncodeError as error:
        _fail(f"{error.object[:200]!a} is not valid UTF-8")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EPIPE):
            raise
        # Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:  # The reader, such as `head`, has seen enough.
            sys.exit(1)
        _fail(f"Cannot write: {error.strerror}")


def _fail(message: str) -> NoReturn:
    print(f"toolproof: {message}", file=sys.stderr)
    sys.exit(2)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"toolproof {version('toolproof')}")
        sys.exit(0)
