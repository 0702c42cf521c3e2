"""The manual shows only YAML that the tests run, names only real inputs, and has no broken link."""

import re
import textwrap

import pytest
import yaml

from tests.support.step import ROOT

PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
RUN_UNDER_ACT = {
    "README.md": ["docs/example.yml", "docs/example-step.yml"],
    "docs/first-workflow.md": [
        "examples/ring/.github/workflows/tests.yml",
        "workflows-templates/slurm-cmake.yml",
    ],
}


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def yaml_blocks(page):
    return re.findall(r"(?ms)^```yaml\n(.*?)^```", read(page))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", read(page))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def inputs_in(node):
    """The inputs of every use of the action, at any depth of a piece of YAML."""
    if isinstance(node, dict):
        if re.fullmatch(r"[\w-]+/slurm-action@\w+", str(node.get("uses"))):
            yield from node.get("with", {})
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from inputs_in(child)


@pytest.mark.parametrize("page", RUN_UNDER_ACT)
def test_the_yaml_that_a_newcomer_copies_is_in_the_tested_files(page):
    texts = [read(name) for name in RUN_UNDER_ACT[page]]
    assert yaml_blocks(page)
    assert [block for block in yaml_blocks(page) if not any(block in text for text in texts)] == []


def test_examples_use_only_the_actions_inputs():
    blocks = [yaml.safe_load(textwrap.dedent(block)) for page in PAGES for block in yaml_blocks(page)]
    used = set(inputs_in(blocks))
    assert "partition" in used
    assert used - set(yaml.safe_load(read("action.yml"))["inputs"]) == set()


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
