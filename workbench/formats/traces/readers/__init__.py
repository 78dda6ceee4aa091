"""One module for each trace format. To add a format, write its module and list its reader here."""

from workbench.formats.traces.readers import (
    accelsim,
    gpgpusim,
    kineto,
    ncu,
    nsys_csv,
    nsys_sqlite,
    nvbit,
    nvprof,
    rocprof,
)

READERS = (
    nvbit.READER,
    gpgpusim.READER,
    accelsim.STATS_READER,
    accelsim.LIST_READER,
    kineto.READER,
    nsys_csv.READER,
    nsys_sqlite.READER,
    ncu.READER,
    nvprof.TIMED_READER,
    nvprof.COUNTED_READER,
    rocprof.READER,
)
