"""The Node.js that `make test` gets for a machine that has none."""

import os
import subprocess
import sys

from tests.support.manual import ROOT


def test_the_fetched_node_runs_npm_with_nothing_else_on_path(tmp_path):
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    subprocess.run(
        [sys.executable, "-m", "tests.support.tools", "node", tmp_path], cwd=ROOT, env=env, check=True
    )
    versions = subprocess.check_output(
        ["npm", "version"], cwd=tmp_path, env={"PATH": str(tmp_path)}, text=True
    )
    assert "node: '22." in versions
