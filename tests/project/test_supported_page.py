"""docs/supported.md says what the code does today."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"
CHECK = "from list_supported import PAGE, page; assert PAGE.read_text(encoding='utf-8') == page()"


@pytest.mark.slow
def test_the_page_is_current():
    # In a process of its own, since other tests register functions.
    result = subprocess.run([sys.executable, "-c", CHECK], cwd=SCRIPTS, capture_output=True)
    assert result.returncode == 0, (
        f"Run python scripts/list_supported.py.\n{result.stderr.decode()}"
    )
