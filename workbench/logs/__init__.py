"""At which step did the logs of two runs part, in which quantity, and how fast does the gap grow?"""

from workbench.logs.comparing import compare_logs
from workbench.logs.drift import Drift
from workbench.logs.event_files import is_event_log

__all__ = ["Drift", "compare_logs", "is_event_log"]
