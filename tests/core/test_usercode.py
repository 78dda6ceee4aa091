import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from workbench.core.usercode import UserCode


def test_a_library_below_the_users_package_is_not_the_users(monkeypatch):
    project = Path(np.__file__).parents[2]
    monkeypatch.setitem(sys.modules, "project", SimpleNamespace(__path__=[project]))
    user = UserCode(SimpleNamespace(__module__="project.model"))
    assert user.owns_file(str(project / "model.py"))
    assert not user.owns_file(np.__file__)


def test_code_that_a_library_generates_is_not_the_users():
    generated = ["/tmp/torchinductor_me/ab/c.py", "/tmp/torch_geometric.nn.conv.gcn_conv_GCNConv_propagate_x.py"]
    assert [UserCode().owns_file(file) for file in [*generated, "/tmp/train.py"]] == [False, False, True]


def test_inductors_files_are_not_the_users_wherever_its_cache_is():
    assert not UserCode().owns_file("/scratch/cache/hd/chds3sqppb6tikwy3hjqqwpwvbfi4dfycvkj4shlmipghxhfgjlm.py")
    assert UserCode().owns_file("/scratch/cache/hd/compiled.py")
