"""`toolproof mcp -- COMMAND`."""

import os
import signal
from contextlib import suppress
from typing import Annotated

import typer

from toolproof.context import Task
from toolproof.mcp_proxy import run_proxy
from toolproof.runtime import runtime
from toolproof.settings import Options
from toolproof_cli.errors import UserError

# What follows the server's name is the server's, with or without `--`.
OPTIONS = {"context_settings": {"allow_interspersed_args": False}}


def command(
    server: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the MCP server.")
    ],
    url: Annotated[str | None, typer.Option(help="The Toolproof server to send to.")] = None,
    task: Annotated[str | None, typer.Option(help="The task id. Default: a new one.")] = None,
    agent: Annotated[str | None, typer.Option(help="Default: the MCP client's name.")] = None,
    run: Annotated[str | None, typer.Option(help="A name for this batch of tasks.")] = None,
) -> None:
    """Run a stdio MCP server behind a transparent proxy that records its tool calls."""
    runtime.options = Options(url=url)
    try:
        code = run_proxy(server, Task(task or f"mcp-{os.urandom(6).hex()}", agent=agent, run=run))
    except OSError as error:
        raise UserError(f"cannot start {server[0]}: {error.strerror}") from None
    if code < 0:
        runtime.exit()
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    raise typer.Exit(code)
