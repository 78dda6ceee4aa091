"""Python runs this at its start, if its folder is on PYTHONPATH. That Python need not have the workbench installed."""

import contextlib
import importlib.util
import json
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def start_the_agent() -> None:
    spec = importlib.util.spec_from_file_location("workbench", os.path.normpath(f"{HERE}/../../__init__.py"))
    assert spec is not None
    assert spec.loader is not None
    sys.modules["workbench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["workbench"])
    importlib.import_module("workbench.injection.agent").start_in_a_script()


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    try:
        start_the_agent()
    except Exception as error:
        reason = f"Python {sys.version.split()[0]} could not be watched, which needs 3.11 or later ({error})"
        if "WORKBENCH_INJECTION_FOLDER" not in os.environ:  # it must not run without the remedies that were asked for
            print(f"workbench: the remedies could not be applied, which needs Python 3.11 ({error})", file=sys.stderr)
            os._exit(2)
        with open(f"{os.environ['WORKBENCH_INJECTION_FOLDER']}/{os.getpid()}.operations", "a") as log:
            print(json.dumps({"kind": "error", "reason": reason}), file=log)
    ours = sys.modules.pop(__name__)
    with contextlib.suppress(ImportError):
        importlib.import_module(__name__)  # the one that this hides
    sys.modules.setdefault(__name__, ours)
