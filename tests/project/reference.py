"""Makes docs/api.md from the public docstrings: `python -m tests.project.reference`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import workbench as wb
from workbench.core.result import Result
from workbench.execution.targets.target import Target

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
_LEAD = """# API reference

Made from the docstrings by `python -m tests.project.reference`. `help(wb.repeat)` and the like show a whole \
docstring, with a tested example. [The README](../README.md#the-manual) names the page for each verb, and \
[the conventions](interface.md#conventions) cover `progress`, `stop`, `on_update` and what every result has."""
_CONVENTIONS = {"progress", "stop", "on_update"}
_WIDGET_INTERNALS = {"forget", "get_state", "say"}
_HEADING = re.compile(r"^(\w+)\n-{4,}\n", re.MULTILINE)
_PARAMETER = re.compile(r"^(\S.*)\n((?: {4}.*\n?)+)", re.MULTILINE)


def public(module=wb):
    """Each public function and class once, with its module and name."""
    members = [(name, getattr(module, name)) for name in sorted(module.__all__, key=str.casefold)]
    for name, value in members:
        if not inspect.ismodule(value) and (module is wb or value is not getattr(wb, name, None)):
            yield module, name, value
    for _, value in members:
        if inspect.ismodule(value):
            yield from public(value)


def members_of(value):
    """A class's documented methods and properties, but for those that all results share. A target's are internal."""
    for name, member in inspect.getmembers_static(value) if inspect.isclass(value) else ():
        function = getattr(member, "fget", None) or (member.func if isinstance(member, cached_property) else member)
        is_shared = issubclass(value, Target) or (issubclass(value, Result) and hasattr(Result, name))
        is_ours = inspect.isfunction(function) and function.__module__.startswith("workbench")
        if is_ours and function.__doc__ and not (name.startswith("_") or is_shared or name in _WIDGET_INTERNALS):
            yield name, member, function


def markdown():
    parts, modules = [_LEAD], []
    for module, name, value in public():
        prefix = "wb" if module is wb else f"wb.{module.__name__.rpartition('.')[2]}"
        if module not in modules:
            modules.append(module)
            parts.append(f"## `{prefix}`")
        # Users only receive the classes whose docstrings show no call.
        is_called = not inspect.isclass(value) or ">>>" in (value.__doc__ or "") or module is wb.widgets
        parts.append(f"### `{prefix}.{name}`")
        parts.append(f"`{name}{_parameters(value)}`" if is_called else "")
        parts.append(_described(value, has_page=module is wb))
        parts.append("\n".join(_listed(*member) for member in members_of(value)))
    return re.sub(r"(?<![\w/])docs/([\w-]+\.md)", r"[\1](\1)", "\n\n".join(filter(None, parts))) + "\n"


def _parameters(function):
    signature = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return str(inspect.Signature(plain))


def _described(value, has_page):
    """A docstring's lead and parameters. What has a page gets only the first paragraph, since the page says more."""
    lead, *sections = _HEADING.split(inspect.getdoc(value) or "")
    parts = [lead.partition("\n\n")[0] if has_page else lead]
    for heading, text in zip(sections[::2], sections[1::2], strict=True):
        if heading != "Examples":
            parts.append("".join(map(_parameter_line, _PARAMETER.finditer(text))))
    return "\n\n".join(filter(None, map(str.strip, parts)))


def _parameter_line(match):
    names, text = match.groups()
    return "" if _CONVENTIONS.issuperset(names.split(", ")) else f"- `{names}`: {' '.join(text.split())}\n"


def _listed(name, member, function):
    text = " ".join(_HEADING.split(inspect.getdoc(function))[0].split())
    return f"- `{name}{_parameters(function) if member is function else ''}`: {text}"


if __name__ == "__main__":
    PAGE.write_text(markdown(), encoding="utf-8")
