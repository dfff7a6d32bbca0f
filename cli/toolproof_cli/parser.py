"""The command line of the commands that the server extra brings."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Option, Typer
from typer.core import TyperCommand, TyperGroup, TyperOption


class _PlainFlags:
    """Typer's help puts `<bool>` after a flag, as if it took a value."""

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for each in parameters:
            if isinstance(each, TyperOption) and each.is_flag:
                each.metavar = ""
        return parameters


class _Command(_PlainFlags, TyperCommand): ...


class _Group(_PlainFlags, TyperGroup): ...


def parse_and_run(commands: Mapping[str, Callable[..., None]]) -> None:
    app = Typer(
        cls=_Group,
        help="Audit and observe AI agents' tool calls. To look around, run `toolproof up --demo`.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback()
    def options(
        version: Annotated[bool, Option("--version", help="Print the version.")] = False,
    ) -> None:
        """Only lists the option: `main` answers it, with or without the server extra."""

    for name, command in commands.items():
        app.command(name, cls=_Command)(command)
    app(prog_name="toolproof")
