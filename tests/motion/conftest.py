import pytest

from deepmimic import load_character
from deepmimic.motion.formats import read_source


@pytest.fixture
def convert(tmp_path):
    """Converts the text of a BVH file."""

    def convert(text, joint_map=None, up=None, character=None, in_place=False):
        path = tmp_path / "a.bvh"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_source(path, load_character(character), None, None, joint_map, up, in_place)

    return convert
