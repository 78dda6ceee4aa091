"""Records, on a GPU, the logs that test_recorded_logs.py reads: `python -m tests.diagnosis.audit.record_logs`."""

import shutil
from pathlib import Path

from tests.diagnosis.audit.gallery import command
from workbench.diagnosis.audit.watching import watched
from workbench.execution.injection.agent import Mode
from workbench.execution.monitor import Monitor
from workbench.execution.program_runner import ProgramRunner

LOGS = Path(__file__).with_name("logs")
FAULTS = ("none", "rounding", "shared", "graph", "seed")

if __name__ == "__main__":
    for fault in FAULTS:
        with ProgramRunner(command(f"faults.cu {fault}"), Monitor()) as runner:
            for run, mode in enumerate([Mode.REPLAY, Mode.DIGESTS, Mode.DIGESTS]):
                (log,) = (log for log in watched(runner, mode).logs if log.entries["launch"])
                (LOGS / fault).mkdir(parents=True, exist_ok=True)
                for path in log.folder.glob(f"{log.process}.*"):
                    shutil.copy(path, LOGS / fault / path.name.replace(str(log.process), str(run), 1))
