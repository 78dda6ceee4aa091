"""What has been released keeps working. To note additions: python -m tests.released.test_interface"""

import inspect

import workbench as wb
from tests.released.promises import broken, extend, signature_lines
from workbench.execution.targets.target import Target


def public_callables(owner=wb, prefix="wb"):
    for name in owner.__all__:
        value = getattr(owner, name)
        if inspect.ismodule(value):
            yield from public_callables(value, f"{prefix}.{name}")
        elif not inspect.isclass(value):
            yield f"{prefix}.{name}", value
        else:
            # Users make widgets, commands and operators; they only receive the other classes.
            yield f"{prefix}.{name}", value if prefix == "wb.widgets" or name in ("Command", "Operator") else None
            for member, method in inspect.getmembers_static(value, inspect.isfunction):
                is_internal = member.startswith("_") or (issubclass(value, Target) and hasattr(Target, member))
                if not is_internal and method.__module__.startswith("workbench"):
                    yield f"{prefix}.{name}.{member}", method


def promises():
    for name, function in public_callables():
        yield from signature_lines(name, function)


def test_no_released_name_parameter_or_default_has_changed():
    assert broken("interface.txt", promises()) == set()


if __name__ == "__main__":
    extend("interface.txt", promises())
