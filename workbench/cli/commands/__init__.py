"""One module per command, with `add_arguments(parser)` and `execute(options)`. Its docstring is its help.

They import the rest of the workbench inside their functions, so that `--help` answers at once.
"""

from workbench.cli.commands import (
    atlas,
    audit,
    compare,
    diagnose,
    doctor,
    fix,
    investigate,
    lab,
    locate,
    record,
    report,
    run,
)

COMMANDS = (investigate, lab, run, audit, diagnose, locate, fix, record, compare, report, atlas, doctor)
