"""Lists of hosts as people save them."""

import pytest

from tensorwire._clusters.spec import parse_spec
from tensorwire._clusters.ssh.hosts import parse_hosts

LINES = ["# The rack", "a:1  # big, and {new}", "", "#b:2", "[::1]:3", "d:4 #"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_comment_ends_with_its_line(tmp_path, end, first):
    text, want = end.join(LINES[first:]), ["a:1", "[::1]:3", "d:4"]
    (path := tmp_path / "hosts").write_bytes(text.encode())
    for spec in (text, path):
        assert [task.address for task in parse_spec(spec)] == want
    assert [host.text for host in parse_hosts("hosts", text)] == want
