"""`toolproof dashboard`."""

from toolproof_cli.commands.up import Tools
from toolproof_cli.options import Host, Port
from toolproof_cli.settings import load_settings


def command(tools: Tools = None, host: Host = None, port: Port = None) -> None:
    """Serve the dashboard and the read API from ClickHouse. Run any number."""
    from toolproof_cli.serve import serve_one
    from toolproof_cli.services import Role

    serve_one(load_settings(host=host, port=port), Role.DASHBOARD, tools)
