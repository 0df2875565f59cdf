import pytest

from nearwise._io.reading import columnar, delimited


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """A few hundred rows then span many blocks."""
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 512)
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 256)
    monkeypatch.setattr(columnar, "BLOCK_CELLS", 128)
