import pytest

from deepmimic.character.loading import load_character
from tests.character import robots


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes under a name in the test's folder, and returns the path."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def walker(write):
    return load_character(write("walker.urdf", robots.walker()))
