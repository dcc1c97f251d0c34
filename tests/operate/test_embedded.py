"""The launcher's promise that no process outlives its parent, or stands in the way of the next one."""

import signal
import sys

import pytest

from pombo.errors import SetupError
from pombo_cli.embedded.child import Child
from tests.support.stack import eventually

SLEEP = [sys.executable, "-c", "import time; time.sleep(600)"]


def new_child(folder):
    return Child("the child", folder / "child.pid", folder / "child.log")


async def test_a_process_left_by_an_earlier_run_is_ended(tmp_path, exits):
    earlier, later = new_child(tmp_path), new_child(tmp_path)
    for child in (earlier, later):
        exits.push_async_callback(child.kill)
        await child.spawn(SLEEP)
    await eventually(lambda: earlier.returncode == -signal.SIGKILL)
    assert later.running


async def test_a_process_that_only_has_the_old_pid_is_left_alone(tmp_path, exits):
    bystander, child = Child("bystander", tmp_path / "other.pid"), new_child(tmp_path)
    exits.push_async_callback(bystander.kill)
    await bystander.spawn(SLEEP)
    child.pid_file.write_text(str(bystander.pid))
    await child.run(["true"])
    assert bystander.running


async def test_a_process_that_ignores_the_request_to_stop_is_killed(tmp_path):
    child = new_child(tmp_path)
    await child.spawn(["sh", "-c", "trap '' TERM; echo ready; exec sleep 600"])
    await child.wait_until(lambda: "ready" in child.log.read_text())
    await child.stop(timeout_seconds=0.1)
    assert child.returncode == -signal.SIGKILL


async def test_a_failure_names_this_runs_complaint(tmp_path):
    child = new_child(tmp_path)
    child.log.write_text("FATAL: last week\n")
    with pytest.raises(SetupError, match="the child failed: FATAL: disk full"):
        await child.run(["sh", "-c", "echo starting; echo 'FATAL: disk full'; echo bye; exit 3"])
