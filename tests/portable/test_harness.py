"""Checks of the portable suite itself, which need no server."""

import os
import subprocess
from unittest.mock import Mock

import pytest

from tests.support.files import ROOT
from tests.support.in_process import public_transforms

servers = pytest.importorskip("runners.portable.servers", reason="needs Linux's interfaces")


def test_prism_is_not_started_where_a_network_could_reach_it(monkeypatch, tmp_path):
    monkeypatch.setattr(servers.socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    monkeypatch.setattr(servers, "_flags", lambda *_: servers._UP)
    monkeypatch.setattr(servers, "started", started := Mock())
    with pytest.raises(SystemExit, match="only in a network namespace"), servers.prism(tmp_path):
        pass
    assert not started.called


def test_a_machine_without_namespaces_is_told_so(tmp_path):
    (tmp_path / "unshare").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "unshare").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = ["make", "-C", ROOT / "runners", "namespaces"]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ended.returncode
    assert "namespaces, which this machine does not allow" in ended.stdout


def test_the_suite_leaves_out_no_public_transform():
    source = (ROOT / "tests/portable/test_transforms.py").read_text()
    assert [it for it in public_transforms() if f"ldp.{it.__name__}(" not in source] == []
