import os
import random
import secrets
import signal
import time

import pytest

import workbench as wb
from tests.measure import oracle
from tests.measure.serial import assert_equals_serial

pytestmark = pytest.mark.slow

dask = pytest.importorskip("dask", reason="needs the 'dask' extra")
distributed = pytest.importorskip("distributed", reason="needs the 'dask' extra")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),  # how long Dask tries to reach the dead worker
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_statistics_merge_exactly(client):
    runs = oracle.awkward_runs("float32", 5000, 6, seed=2)
    study = wb.repeat(lambda: random.SystemRandom().choice(runs), runs=60, executor=client.get_executor())
    assert_equals_serial(study, runs)


def test_equal_batches_are_each_run_and_workers_told_apart(client):
    # Dask takes tasks for pure by default, and would run only one of several equal batches.
    assert wb.repeat(lambda: secrets.token_hex(), runs=40, executor=client.get_executor()).distinct == 40
    study = wb.repeat(lambda: time.sleep(0.01) or os.getpid(), runs=60, executor=client.get_executor())
    assert (len(study.workers), study.varies_within_workers, study.differs_between_workers) == (2, False, True)


def test_a_sweep(client):
    grid = wb.sweep(round, (1.25,), over={"ndigits": [1, 2]}, runs=6, executor=client.get_executor())
    assert (grid.reproducible, grid.invariant, grid.table["runs"].to_list()) == (True, False, [6, 6])


def test_the_client_itself_is_no_executor(client):
    with pytest.raises(wb.WorkbenchError, match=r"client\.get_executor\(\)"):
        wb.repeat(float, executor=client)


def test_a_killed_worker_loses_and_doubles_nothing(client, tmp_path):
    def take_a_ticket(folder):
        """Every call gets a number of its own. The one that gets 50 kills its worker."""
        for ticket in range(1000):
            try:
                (folder / str(ticket)).touch(exist_ok=False)
            except FileExistsError:
                continue
            if ticket == 50:
                os.kill(os.getpid(), signal.SIGKILL)
            return ticket

    study = wb.repeat(take_a_ticket, (tmp_path,), runs=200, keep=1 << 20, executor=client.get_executor())
    calls = len(list(tmp_path.iterdir()))
    assert (study.runs, study.distinct, study.stopped) == (200, 200, None)
    assert calls > 200
    assert_equals_serial(study, [ticket for ticket in range(calls) if ticket != 50], keep=1 << 20)
