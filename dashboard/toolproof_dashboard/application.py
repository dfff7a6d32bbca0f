"""The Dash app."""

from dash import Dash, html

from toolproof_dashboard.context import Context


def create_application(context: Context) -> Dash:
    app = Dash(__name__, title="Toolproof")
    app.layout = html.H1("Toolproof")
    return app
