import os
import subprocess
import sys

from tests.support.released import copy_store


def test_closed_output_pipe_prints_no_error(tmp_path):
    flags = ["--state", copy_store(tmp_path / "state"), "--market", "venue", "--blocks", "-"]
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end, "wb") as closed_pipe:
        result = subprocess.run(
            [sys.executable, "-m", "comove", "export", *flags],
            stdout=closed_pipe,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert (result.returncode, result.stderr) == (1, "")
