"""Entry points defer their heavy imports."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "module", ["rlhf.labeling_ui.server, rlhf.runtime.child", "rlhf.cli, rlhf.api"]
)
def test_import_loads_neither_torch_nor_mujoco(module):
    program = f"import sys, {module}; print({{'torch', 'mujoco'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
