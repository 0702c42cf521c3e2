"""Approval by label. A stand-in for actions/checkout fetches the `ref` that it is given."""

import re

import pytest

from tests.support.forks import LABEL, GitHub
from tests.support.marks import long_case
from tests.support.step import ROOT

TEMPLATE = (ROOT / "workflows-templates/slurm-approved-forks.yml").read_text()
CHECKOUT = """name: checkout
inputs: {ref: {}, allow-unsafe-pr-checkout: {}, persist-credentials: {}, submodules: {}}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        [ '${{ inputs.allow-unsafe-pr-checkout }}' = true ]
        git clone -q "$HUB" . && git checkout -q '${{ inputs.ref }}'
"""
CALLER = f"""on: pull_request_target
jobs:
  call:
    uses: org/slurm-action/.github/workflows/slurm-job.yml@v1
    with: {{run: make test, forks: 'label:{LABEL}'}}
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    return GitHub(tmp_path_factory.mktemp("hub"))


def act(repository, hub, workflow, event):
    stand_in = repository.folder / "checkout"
    stand_in.mkdir()
    (stand_in / "action.yml").write_text(CHECKOUT)
    flags = ["--local-repository", f"{re.search('actions/checkout@[0-9a-f]+', TEMPLATE)[0]}={stand_in}"]
    return repository.act(
        workflow, event=event, trigger="pull_request_target", flags=flags, env={"HUB": str(hub.folder)}
    )


@pytest.mark.parametrize("label, runs", [(LABEL, True), long_case("bug", False)])
def test_the_template_runs_the_commit_that_got_the_label(repository, hub, label, runs):
    code, out = act(repository, hub, TEMPLATE, hub.labeled(label))
    assert (code, "| this is head on n1" in out) == (0, runs)


@pytest.mark.long
def test_the_template_refuses_a_later_commit(repository, hub):
    moving = TEMPLATE.replace("${{ github.event.pull_request.head.sha }}", "pushed")
    code, out = act(repository, hub, moving, hub.labeled())
    assert (code, "but the label approved" in out, "Submitted" in out) == (1, True, False)


@pytest.mark.parametrize(
    "action, said", [("labeled", "| this is head on n1"), long_case("edited", "nobody has")]
)
def test_a_reusable_workflow_checks_the_forks_commit_out(repository, hub, action, said):
    """With `Ref`, act would copy the local files in place of calling the checkout."""
    copy = repository.folder / "action/.github/workflows/slurm-job.yml"
    copy.write_text(copy.read_text().replace(" Ref: ", " ref: "))
    code, out = act(repository, hub, CALLER, hub.pull_request(action, label=LABEL))
    assert (code, said in out) == (int(action != "labeled"), True)
