"""A reader on a read-only mount, while the index is written through another path."""

import subprocess
import sys
import time

import pytest

from tests.support.faults import wait_until

MOUNTED = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && "$@"']
PAUSING = """
import sys, indexer
from indexer.search import spelling
real = spelling.resolve
def resolve(*arguments, **options):
    spelling.resolve = real
    input("in its snapshot\\n")
    return real(*arguments, **options)
spelling.resolve = resolve
index = indexer.Index(sys.argv[1])
print(index.export(sys.argv[2]).rows, flush=True)
input()
print(index.status().indexed)
"""


@pytest.mark.parametrize("is_a_copy", [False, True])
def test_it_keeps_its_snapshot_and_then_sees_the_change(built, library, tmp_path, is_a_copy):
    if subprocess.run([*MOUNTED, built.index, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    built("build")
    for side_file in built.index.glob("index.db-*") if is_a_copy else ():
        side_file.unlink()
    command = [*MOUNTED, built.index, sys.executable, "-c", PAUSING, built.index, tmp_path / "out.npz"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "in its snapshot\n"
        writer = built.start("build", "--exclude", "0000?.jpg")  # Ten photos leave the index.
        if is_a_copy:  # The writer has to wait for this reader.
            wait_until(lambda: writer.poll() is not None or (built.index / "index.db-shm").exists())
            time.sleep(1)
        else:
            assert writer.wait() == 0
        print(file=reader.stdin, flush=True)
        assert reader.stdout.readline() == "60\n"
        assert writer.wait() == 0
        assert reader.communicate("\n")[0] == "50\n"
