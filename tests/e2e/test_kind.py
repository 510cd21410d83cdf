"""As much of `make kind-test` as runs without Docker."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.kind.rehearsal import rehearse
from tests.support.attached import Attached


def test_the_suite_runs_against_a_deployed_scheduler_and_leaves_the_rest_of_the_cluster():
    assert rehearse("-k", "interleaved_trees or budget_is_spared or plain_kubectl") == []


def test_a_cluster_whose_nodes_take_pods_is_refused(cluster, sandbox):
    cluster.add_node("in-use")
    with pytest.raises(RuntimeError, match=r"not cordoned: .*in-use"), Attached(sandbox.kubeconfig):
        pass


def test_without_a_docker_engine_it_says_so(tmp_path):
    (tmp_path / "docker").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "docker").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([Path(__file__).parents[1] / "kind" / "run.sh"], env=env, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("make kind-test needs a running Docker engine")
