import pytest

from tseetc.io.reading import read_log


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as the file probes.csv."""

    def read(text, **options):
        path = tmp_path / "probes.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_log(path, **options)

    return read
