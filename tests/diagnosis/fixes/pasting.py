"""Pastes a fix as its user would, and runs it without the trials' machinery."""

import os
import subprocess
import sys


def printed(words, **variables):
    done = subprocess.run(words, capture_output=True, text=True, timeout=120, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def results_of(source, fix, call, processes=2):
    """The distinct results of three calls in each process, with the fix's code below the source."""
    script = f"{source}\n{fix.code}\nfor _ in range(3): print(repr({call}).replace('\\n', ''))"
    outputs = (printed([sys.executable, "-c", script], **fix.environment) for _ in range(processes))
    return {line for output in outputs for line in output.splitlines()}


def outputs_of(line, runs=3):
    return {printed(["sh", "-c", line]) for _ in range(runs)}
