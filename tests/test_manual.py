"""The manual's examples run, and answer what it says."""

import os
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return "".join(block for block in blocks if re.search(r'"\$URL/v1/|^post ', block, re.MULTILINE))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_answer_what_their_comments_say(world, page):
    world.set_clock(datetime.now(UTC))
    script = re.sub(r"^# (.*)", r"echo; echo '# \1'", examples(page), flags=re.MULTILINE)
    environment = os.environ | {"URL": world.site_url, "KEY": world.key}
    output = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True, check=True).stdout

    lines = [line for line in output.splitlines() if line]
    assert lines
    for reply, following in zip(lines, [*lines[1:], ""], strict=True):
        promised = following.split()[1:] if following.startswith("# ") else []
        assert all(re.search(re.escape(field) + "[,}]", reply) for field in promised), reply
        assert '"code":' not in reply or promised or reply.startswith("# "), reply


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
