"""Python runs this at its start, if its folder is on PYTHONPATH. That Python need not have the workbench installed.

The name `workbench` is the program's: it may have a module of that name, or another version of this package. So the
package is loaded under a private name, to which its own imports and those in a remedy's code are led.
"""

import builtins
import contextlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
PRIVATE_NAME = "_injected_workbench"


def import_privately(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    if not level and name.partition(".")[0] == "workbench":
        name = name.replace("workbench", PRIVATE_NAME, 1)
    return builtins.__import__(name, globals, locals, fromlist, level)


class PrivateLoader(importlib.machinery.SourceFileLoader):
    """Finds and loads the package's modules. Code that one of them passes to `exec` inherits its builtins."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        if name == PRIVATE_NAME:
            file = os.path.normpath(f"{HERE}/../../../__init__.py")
        elif name.startswith(f"{PRIVATE_NAME}.") and (usual := importlib.machinery.PathFinder.find_spec(name, path)):
            file = str(usual.origin)
        else:
            return None
        return importlib.util.spec_from_file_location(name, file, loader=cls(name, file))

    def exec_module(self, module: Any) -> None:
        module.__builtins__ = dict(vars(builtins), __import__=import_privately)
        super().exec_module(module)


def start_the_agent() -> None:
    sys.meta_path.insert(0, PrivateLoader)
    importlib.import_module(f"{PRIVATE_NAME}.execution.injection.agent").start_in_a_script()


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    try:
        start_the_agent()
    except Exception as error:
        reason = f"Python {sys.version.split()[0]} could not be watched, which needs 3.11 or later ({error})"
        if "WORKBENCH_INJECTION_CODE" in os.environ and "WORKBENCH_INJECTION_FOLDER" not in os.environ:
            # It must not run without the remedies that were asked for.
            print(f"workbench: the remedies could not be applied, which needs Python 3.11 ({error})", file=sys.stderr)
            os._exit(2)
        if "WORKBENCH_INJECTION_RECORD" in os.environ:
            print(f"workbench: {reason}. The job goes on.", file=sys.stderr)
        else:
            with open(f"{os.environ['WORKBENCH_INJECTION_FOLDER']}/{os.getpid()}.operations", "a") as log:
                print(json.dumps({"kind": "error", "reason": reason}), file=log)
    ours = sys.modules.pop(__name__)
    with contextlib.suppress(ImportError):
        importlib.import_module(__name__)  # the one that this hides
    sys.modules.setdefault(__name__, ours)
