import os

import pytest

import tfharness as th
from tfharness import checkpoint
from tfharness.system import files, machine, nest, text


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clip.txt").write_text("frames")
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "empty.txt").touch()
    (tmp_path / "link.txt").symlink_to("clip.txt")
    os.mkfifo("pipe")
    checkpoint.write("agent.png", {"policy": {}, "agent": {}})
    return tmp_path


def is_clip(path):
    return path.read_text(errors="replace") == "frames"


@pytest.mark.parametrize(
    ("path", "recognise", "phrase"),
    [
        ("./clip.txt", is_clip, "it is an input"),
        ("link.txt", is_clip, "it is an input"),
        ("notes.txt", is_clip, "it isn't a clip"),
        ("notes.txt", checkpoint.read, "it isn't a clip"),
        ("agent.png", None, "it isn't a clip"),
        ("agent.png", checkpoint.holds_only_policy, "it isn't a clip"),
        ("pipe", is_clip, "a device or a pipe"),
        (".", is_clip, "a folder"),
        ("", is_clip, "empty"),
        ("x" * 300, is_clip, "too long"),
        ("notes.txt/x", is_clip, "Not a directory"),
    ],
)
def test_an_output_replaces_neither_an_input_nor_another_kind_of_file(
    folder, path, recognise, phrase
):
    with pytest.raises(th.FileError, match=phrase):
        files.check_output(path, "a clip", recognise, inputs=[None, "walk", folder / "clip.txt"])


def test_an_output_may_be_new_or_empty_or_of_its_own_kind(folder):
    for path in ("new/clip.txt", "empty.txt", "clip.txt"):
        files.check_output(path, "a clip", is_clip, inputs=["notes.txt"])
        files.write_text(path, "new")
        assert (folder / path).read_text() == "new"


def test_replacing_a_file_keeps_its_permissions_and_the_link_to_it(folder):
    (folder / "clip.txt").chmod(0o640)
    files.write_text("link.txt", "new")
    assert (folder / "link.txt").is_symlink() and (folder / "clip.txt").read_text() == "new"
    assert (folder / "clip.txt").stat().st_mode & 0o777 == 0o640


def test_a_pointer_of_git_lfs_is_named(folder):
    (folder / "big").write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    )
    for read in (checkpoint.read, lambda path: text.read_text(path, 999)):
        with pytest.raises(th.FileError, match="git lfs pull"):
            read("big")


def test_a_rename_waits_for_a_reader_as_windows_needs(folder, monkeypatch):
    replace, refusals = os.replace, [PermissionError(13, "in use")] * 2

    def replace_once_closed(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_once_closed)
    with pytest.raises(th.FileError, match="in use"):
        files.write_text("notes.txt", "refused")
    monkeypatch.setattr(files, "_READER_SECONDS", 30)
    files.write_text("notes.txt", "new")
    assert ((folder / "notes.txt").read_text(), list(folder.glob(".partial*"))) == ("new", [])


@pytest.mark.parametrize(
    "names",
    [
        ("memory.max", "memory.current", "memory.stat"),
        ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"),
    ],
)
def test_a_containers_free_memory_leaves_out_what_it_uses(tmp_path, monkeypatch, names):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    for name, content in zip(
        names, ["1000\n", "900\n", "anon 850\ninactive_file 30\nactive_file 20"]
    ):
        files.write_text(tmp_path / name, content)
    assert machine.available_bytes() == 150
    files.write_text(tmp_path / names[0], "max\n")
    assert machine.available_bytes() > 10**6


def test_nests_with_keys_that_read_alike_are_told_apart():
    ours = {"a.b": 1, "a": {"b": 2}}
    assert nest.equal(ours, {"a": {"b": 2}, "a.b": 1})
    assert not nest.equal(ours, {"a.b": 9, "a": {"b": 2}})
    assert not nest.equal({"a.b": 1}, {"a": {"b": 1}})
