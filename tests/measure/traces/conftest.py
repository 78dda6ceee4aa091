from pathlib import Path

import pytest

import workbench as wb

SAMPLES = Path(__file__).resolve().parents[4] / "shared" / "traces"


@pytest.fixture
def samples():
    """Real files from each profiler. They are other people's, so they lie outside the project."""
    if not SAMPLES.is_dir():
        pytest.skip("needs the profilers' sample files in ../shared/traces")
    return SAMPLES


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a trace file whose name gives nothing away."""

    def write_and_read(content, **options):
        path = tmp_path / "trace"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return wb.read_trace(path, **options)

    return write_and_read
