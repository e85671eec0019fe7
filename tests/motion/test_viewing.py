"""What the pictures show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from PIL import Image, ImageSequence

import tfharness as th
from deepmimic import load_skill
from deepmimic.motion.placing import Placement
from deepmimic.viewing import raster, video
from deepmimic.viewing.camera import Camera
from deepmimic.viewing.render import Renderer
from deepmimic.viewing.view import CAMERA_NAMES, View


def picture(skill, time, push=None, **view):
    clip = load_skill(skill).clip
    pose = clip.sample(np.array(time))
    renderer = Renderer(clip, View(**{"size": (320, 180), **view}))
    return renderer.draw(pose, pose, push=push).astype(int)


def orange(image):
    return (image[..., 0] > image[..., 2] + 80) & (image[..., 1] > image[..., 2] + 30)


@given(st.integers(0, 10**6))
def test_a_triangle_covers_the_pixels_that_another_library_finds_in_it(seed):
    corners = np.random.RandomState(seed).uniform(-10, 40, (3, 2))
    centres = np.stack(np.meshgrid(np.arange(30), np.arange(20)), axis=-1) + 0.5
    expected = Polygon(corners).contains_points(centres.reshape(-1, 2)).reshape(20, 30)
    np.testing.assert_array_equal(raster.coverage(corners[None], (30, 20)), expected)


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearer_triangle_wins_and_edges_are_blended(order):
    far = [(-50, -50, 2, 0.5), (-50, 99, 2, 0.5), (99, 0, 2, 0.5)]
    near = [(1.5, -99, 1, 1.5), (1.5, 99, 1, 1.5), (-99, 0, 1, 1.5)]
    image = np.zeros((1, 3, 3))
    raster.paint(image, np.array([far, near][::order], float), np.eye(3) * 100, 2)
    np.testing.assert_allclose(image[0], [(0, 100, 0), (50, 50, 0), (100, 0, 0)])


@pytest.mark.parametrize("skill", ["walk", "backflip", "cartwheel", "crawl"])
@pytest.mark.parametrize("angle", [0, 2])
def test_the_camera_looks_across_the_travel(skill, angle):
    clip = Placement(angle, np.zeros(3)).apply(load_skill(skill).clip)
    travel = clip.root_positions[-1] - clip.root_positions[0]
    camera = Camera(clip, "auto", (480, 320), bodies=2)
    assert abs(camera.right @ travel) > 0.8 * np.linalg.norm(travel)


@pytest.mark.parametrize("camera", CAMERA_NAMES)
@pytest.mark.parametrize(("skill", "size"), [("backflip", (160, 90)), ("crawl", (90, 160))])
def test_the_whole_body_is_in_the_picture(skill, size, camera):
    body = orange(picture(skill, 0.8, camera=camera, size=size))
    assert body.sum() == body[1:-1, 1:-1].sum() > 20


def test_the_camera_keeps_up_with_a_runner():
    clip = load_skill("run").clip
    camera = Camera(clip, "auto", (480, 320), bodies=1)
    for time in np.arange(30) / 30:
        pose = clip.sample(time)
        camera.follow([pose])
        assert abs(camera.focus[0] - pose.root_position[0]) < 0.16
    assert pose.root_position[0] > 3


def test_the_reference_and_a_push_are_drawn_only_when_asked_for():
    def grey_in_the_sky(image):
        return (image[:40].max(axis=-1) < 170) & (image[:40, :, 2] > image[:40, :, 0])

    def red(image):
        return image[..., 0] > image[..., 1] + 130

    plain = picture("walk", 0.0, reference=False)
    full = picture("walk", 0.0, push=np.array([100.0, 0, 0]))
    assert grey_in_the_sky(plain).sum() == 0 and grey_in_the_sky(full).sum() > 50
    assert red(plain).sum() == 0 and red(full).sum() > 50
    assert np.nonzero(red(full))[1].mean() < np.nonzero(orange(full))[1].mean()  # from behind


def test_a_shadow_changes_with_the_pose():
    def shadow(time):
        image = picture("cartwheel", time, reference=False, camera="above")
        return (image.max(axis=-1) < 190) & (np.ptp(image, axis=-1) < 12)

    standing, spread = shadow(0.0), shadow(1.3)
    assert standing.sum() > 50
    assert (standing & spread).sum() < 0.4 * (standing | spread).sum()


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_a_video_that_is_stopped_leaves_no_file(tmp_path, name):
    def frames():
        yield from np.zeros((3, 32, 32, 3), np.uint8)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        video.write_video(frames(), tmp_path / name, 30, None)
    assert not list(tmp_path.iterdir())


def test_a_video_that_ffmpeg_gives_up_on_is_refused(tmp_path):
    with pytest.raises(th.FileError, match="ffmpeg stopped early"):
        video.write_video(np.zeros((2, 33, 33, 3), np.uint8), tmp_path / "a.mp4", 30, 2)
    assert not list(tmp_path.iterdir())


def test_a_fast_gif_drops_frames_and_keeps_its_speed(tmp_path):
    frames = np.random.RandomState(0).randint(256, size=(90, 16, 16, 3), dtype=np.uint8)
    video.write_video(frames, tmp_path / "a.gif", 60, 90)
    with Image.open(tmp_path / "a.gif") as gif:
        milliseconds = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert min(milliseconds) >= 20 and sum(milliseconds) == pytest.approx(1500, abs=40)


def test_a_missing_ffmpeg_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "gone"))
    with pytest.raises(th.FileError, match="ffmpeg wasn't found"):
        video.write_video(np.zeros((2, 32, 32, 3), np.uint8), tmp_path / "a.mp4", 30, 2)
