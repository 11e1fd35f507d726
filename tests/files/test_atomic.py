"""A file is written whole or not at all, and stays what it was to the file system."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from shapeir.errors import ShapeirError
from shapeir.files import write_atomically
from shapeir.files.atomic import replacing

TO_STDOUT = """
import pathlib, sys
from shapeir.files import write_atomically
print("printed")
write_atomically(pathlib.Path("/dev/stdout"), b"written")
assert "onnx" not in sys.modules
"""


def test_an_interruption_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "report"
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"


def test_a_new_file_has_the_usual_permissions_and_an_old_one_keeps_its_own(tmp_path):
    path, usual = tmp_path / ("x" * 255), tmp_path / "usual"
    usual.touch()
    write_atomically(path, b"first")
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    write_atomically(path, b"second")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"second", 0o640)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_link_is_replaced_and_its_target_stays(tmp_path, link):
    (tmp_path / "blob").write_bytes(b"shared")
    link(tmp_path / "link", tmp_path / "blob")
    write_atomically(tmp_path / "link", b"new")
    assert not (tmp_path / "link").is_symlink()
    assert [(tmp_path / name).read_bytes() for name in ("link", "blob")] == [b"new", b"shared"]


@pytest.mark.parametrize("target", ["absent", "link"])
def test_a_link_that_leads_nowhere_is_replaced(tmp_path, target):
    (tmp_path / "link").symlink_to(target)
    write_atomically(tmp_path / "link", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("link", b"new")]


def test_a_descriptor_leads_to_its_file(tmp_path):
    with (tmp_path / "file").open("wb") as stream:
        write_atomically(Path(f"/dev/fd/{stream.fileno()}"), b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


def test_standard_output_is_appended_to_and_onnx_is_not_imported(tmp_path):
    log = tmp_path / "log"
    log.write_bytes(b"earlier\n")
    with log.open("ab") as stream:
        subprocess.run([sys.executable, "-c", TO_STDOUT], stdout=stream, check=True)
    assert log.read_bytes() == b"earlier\nprinted\nwritten"


def test_a_pipe_is_written_directly_and_may_be_closed():
    reader, writer = os.pipe()
    write_atomically(Path(f"/dev/fd/{writer}"), b"data")
    assert os.read(reader, 9) == b"data"
    with pytest.raises(BrokenPipeError), replacing(Path(f"/dev/fd/{writer}")) as stream:
        os.close(reader)
        stream.write(b"more")
    os.close(writer)


@pytest.mark.parametrize(("name", "reason"), [("no/report", "its folder"), ("", "is a directory")])
def test_a_failure_names_the_file_and_the_cause(tmp_path, name, reason):
    with pytest.raises(ShapeirError) as caught:
        write_atomically(tmp_path / name, b"")
    assert str(caught.value).startswith(f"cannot write {tmp_path / name}: {reason}")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anything")
def test_a_read_only_file_is_not_replaced(tmp_path):
    path = tmp_path / "report"
    path.touch(0o444)
    with pytest.raises(ShapeirError, match="read-only"):
        write_atomically(path, b"new")
