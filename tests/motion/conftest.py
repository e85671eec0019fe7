import pytest

from deepmimic.motion.formats import convert_bvh


@pytest.fixture
def convert(tmp_path):
    """Converts the text of a BVH file."""

    def convert(text, *options, **named):
        (tmp_path / "a.bvh").write_bytes(text if isinstance(text, bytes) else text.encode())
        return convert_bvh(tmp_path / "a.bvh", *options, **named)

    return convert
