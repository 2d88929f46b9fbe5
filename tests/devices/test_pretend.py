import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils import backend_registration


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot have a device that is written in Python",
)
@pytest.mark.slow
def test_the_device_tests_pass_on_the_pretend_device():
    assert not hasattr(torch, "pretend"), "it belongs in a process of its own"
    command = ["-m", "pytest", "-q", "-p", "tests.devices.pretend"]
    result = subprocess.run(
        [sys.executable, *command, "tests/devices/test_devices.py"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed" in result.stdout.splitlines()[-1]
