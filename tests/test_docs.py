"""Runs the Python in the README and the docs, and checks their links.

A page's `python` blocks run in order, as one program, in an empty folder. Outside the README they
start with `np`, `tw`, a `cluster` whose data directory is that folder, and its devices `w0` and
`w1`. A page that defines tests is run by pytest. In a page:

- `<!-- setup`, lines of code and `-->` is a block that readers do not see.
- `<!-- not run: REASON -->` on the line before a block marks a fragment.

A block that holds an address, starts a server or needs other hosts is not run either. In every
block, `tw`'s names must exist and take the arguments that they are given.
"""

import ast
import functools
import inspect
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tensorwire as tw

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^<!-- setup\n(?P<setup>.*?)^-->"
    r"|(?P<fragment><!-- not run: [^\n]+ -->\n+)?^ *```(?:python|py)\n(?P<code>.*?)^ *```",
    re.DOTALL | re.MULTILINE,
)
PRELUDE = """\
import numpy as np
import tensorwire as tw
cluster = tw.LocalCluster(2, data_dir=".")
w0, w1 = cluster.devices
"""
# As in a notebook, a block may await.
RUNNER = """\
import ast, asyncio, sys
code = compile(open(sys.argv[1]).read(), sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if coroutine := eval(code, {"__name__": "__main__"}):
    asyncio.run(coroutine)
"""


def calls(tree):
    return [(ast.unparse(x.func), x) for x in ast.walk(tree) if isinstance(x, ast.Call)]


def needs_hosts(tree):
    """Tells whether a block may serve, or reach for workers other than its own cluster's."""
    texts = [x.value for x in ast.walk(tree) if isinstance(x, ast.Constant)]
    return any(re.search(r"\S:[0-9]{2,5}\b|://", str(text)) for text in texts) or any(
        re.search("((SSH|Slurm|Dask|Ray)Cluster|Server|connect_to_cluster)$", name)
        or (name.endswith(("connect", "add_worker")) and ".address" not in ast.unparse(call))
        for name, call in calls(tree)
    )


def check_names(tree):
    def find(name):
        return functools.reduce(getattr, name.split(".")[1:], tw)

    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and re.fullmatch(r"tw(\.\w+)+", ast.unparse(node)):
            find(ast.unparse(node))
    for name, call in calls(tree):
        if re.fullmatch(r"tw(\.\w+)+", name) and not name.startswith("tw.errors."):
            keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
            inspect.signature(find(name)).bind_partial(*call.args, **keywords)


def check_page(text, folder, prelude=PRELUDE):
    program = ""
    for block in BLOCK.finditer(text):
        code = textwrap.dedent(block["setup"] or block["code"])
        tree = ast.parse(code)
        check_names(tree)
        if not block["fragment"] and not needs_hosts(tree):
            program += code
    if not program:
        return
    (folder / "test_page.py").write_text(prelude + program)
    has_tests = re.search("^def test_", program, re.MULTILINE)
    done = subprocess.run(
        [sys.executable, *(["-m", "pytest"] if has_tests else ["-c", RUNNER]), "test_page.py"],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if "XDIST" not in name},
        capture_output=True,
        text=True,
        timeout=110,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_runs(page, tmp_path):
    check_page(page.read_text(), tmp_path, "" if page.name == "README.md" else PRELUDE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<!-- setup\nx = 0\n-->\n- In a list:\n  ```python\n  1 / x\n  ```", "ZeroDivisionError"),
        ("<!-- not run: a fragment -->\n```python\ntw.nn.rellu(x)\n```", "rellu"),
        ("```python\ntw.SlurmCluster(2, nodes=2)\n```", "nodes"),
    ],
)
def test_faults_in_a_page_are_found(text, cause, tmp_path):
    with pytest.raises((AssertionError, AttributeError, TypeError), match=cause):
        check_page(text, tmp_path, prelude="")


@pytest.mark.parametrize(
    "code", ['serve(["a:2222"])', "tf.distribute.Server(spec)", "tw.connect()", "tw.SSHCluster(x)"]
)
def test_blocks_that_use_the_network_are_held_back(code):
    assert needs_hosts(ast.parse(code))
    assert not needs_hosts(ast.parse('tw.connect(c.addresses).device("/job:worker/task:1")'))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
