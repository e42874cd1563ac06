"""The code in docs/functions.md runs as it stands."""

import re
from pathlib import Path

from tests.support import run_client


def test_the_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "functions.md").read_text()
    output = run_client("\n".join(re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)))
    assert output.startswith("2.28") and "transfers" in output
