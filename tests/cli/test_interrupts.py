import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

HANGS = """
import threading

def wait():
    print("waiting", flush=True)
    threading.Event().wait()
"""


@pytest.mark.parametrize("verb", ["run", "diagnose", "locate", "fix"])
def test_ctrl_c_ends_a_function_that_waits_for_ever(verb, tmp_path):
    (tmp_path / "hangs.py").write_text(HANGS)
    with subprocess.Popen(
        [sys.executable, "-m", "workbench", verb, "hangs.py:wait"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stderr.readline().startswith("waiting")
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 3
        finally:
            process.kill()
