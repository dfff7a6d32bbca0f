"""A tool's arguments by name, and how they reach the decorator's callbacks."""

import inspect
import re
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

from toolproof.spec import Callback

# What frameworks pass to a tool beside the model's arguments. It holds the application's own
# objects and credentials, and differs on every call, which would hide retries.
_INJECTED = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig"
    r"|(Async)?CallbackManagerForToolRun|Injected(State|Store|ToolCallId|ToolArg)"
    r"|(mcp|fastmcp)\.[\w.]*Context)\b"
)

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)

Arguments = dict[str, Any]

# A callback or a field's name, made uniform: it takes the arguments and the result.
Reader = Callable[[Arguments, Any], Any]


class Signature:
    def __init__(self, function: Callback, omit: tuple[str, ...]) -> None:
        self.parameters = _parameters(function) or {}
        every = self.parameters.values()
        self._positional = [each.name for each in every if each.kind in _POSITIONAL]
        self._rest = next((p.name for p in every if p.kind is p.VAR_POSITIONAL), "args")
        self._defaults = {p.name: p.default for p in every if p.default is not p.empty}
        self._open_ended = any(each.kind is each.VAR_KEYWORD for each in every)
        receiver = [name for name in self._positional[:1] if name in ("self", "cls")]
        self.hidden = (*receiver, *(each.name for each in every if _is_injected(each)), *omit)
        for name in omit:
            self._check_argument("omit", name)

    def bind(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        """Unlike `inspect`'s, this takes a call that does not fit: that is the tool's to refuse."""
        if not args:
            return kwargs
        bound = dict(zip(self._positional, args))  # noqa: B905
        if len(args) > len(bound):
            bound[self._rest] = list(args[len(bound) :])
        return bound | kwargs if kwargs else bound

    def visible(self, bound: Arguments) -> Arguments:
        return {name: value for name, value in bound.items() if name not in self.hidden}

    def reader(self, option: str, given: Callback | str, *, has_result: bool) -> Reader:
        """Raises `TypeError` now for an option that could never be called."""
        if isinstance(given, str):
            if not has_result:
                self._check_argument(option, given)
            return lambda bound, result: _field(given, self._defaults | bound, result)
        if not callable(given):
            raise TypeError(f"{option} must be a function or a name, not {type(given).__name__}")
        wanted = _parameters(given)
        if wanted is None:
            return lambda bound, result: given(result if has_result else self.visible(bound))
        sources = self._sources(option, wanted, has_result)
        takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())

        def read(bound: Arguments, result: Any) -> Any:
            bound = self._defaults | bound
            values = bound | {"<result>": result, "<arguments>": self.visible(bound)}
            args, kwargs = [], self.visible(bound) if takes_all else {}
            for name, source in sources.items():
                if wanted[name].kind is Parameter.POSITIONAL_ONLY:
                    args.append(values[source])
                elif source in values:
                    kwargs[name] = values[source]
            return given(*args, **kwargs)

        return read

    def _sources(
        self, option: str, wanted: Mapping[str, Parameter], has_result: bool
    ) -> dict[str, str]:
        """A parameter gets the argument of its name; else the result, then all arguments."""
        spare = ["<result>", "<arguments>"] if has_result else ["<arguments>"]
        sources = {}
        for name, each in wanted.items():
            if each.kind in _VARIADIC:
                continue
            if name in self.parameters and self.parameters[name].kind is not each.VAR_KEYWORD:
                sources[name] = name
            elif name in ("args", "arguments") and "<arguments>" in spare:
                sources[name] = spare.pop()
            elif each.default is not each.empty and name != "result":
                continue
            elif spare:
                sources[name] = spare.pop(0)
            else:
                self._check_argument(option, name)
                sources[name] = name
        return sources

    def _check_argument(self, option: str, name: str) -> None:
        if name not in self.parameters and not self._open_ended:
            known = ", ".join(self.parameters) or "none"
            raise TypeError(f"{option}: the tool has no argument {name!r} (it has {known})")


def _parameters(function: Callback) -> Mapping[str, Parameter] | None:
    try:
        return inspect.signature(function).parameters
    except (ValueError, TypeError):  # Some built-ins, such as `str`.
        return None


def _is_injected(parameter: Parameter) -> bool:
    annotation = parameter.annotation
    if isinstance(annotation, str) and parameter.name == "ctx" and "Context" in annotation:
        return True
    return _INJECTED.search(str(annotation)) is not None


def _field(name: str, bound: Arguments, result: Any) -> Any:
    found = result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)
    # A string has a method called `title`.
    return bound.get(name) if found is None or callable(found) else found
