"""Checks of tool definitions. A model sees only names, types and descriptions."""

from toolproof_rules.descriptions.blame import blamed_parameters
from toolproof_rules.descriptions.catalog import CHECKS, check_definitions
from toolproof_rules.descriptions.model import SEVERITIES, Definition, Flaw, Severity

__all__ = [
    "CHECKS",
    "SEVERITIES",
    "Definition",
    "Flaw",
    "Severity",
    "blamed_parameters",
    "check_definitions",
]
