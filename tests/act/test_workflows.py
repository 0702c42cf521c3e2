"""The reusable workflows and the templates, called as a user's repository would call them."""

import json
import re

import pytest
import yaml

from tests.support.marks import long_case
from tests.support.step import ROOT

TEMPLATES = ROOT / "workflows-templates"


def calling(workflow, inputs, shown):
    return f"""on: push
jobs:
  call:
    uses: org/slurm-action/.github/workflows/{workflow}.yml@v1
    with: {json.dumps(inputs)}
    secrets:
      ssh-key: ${{{{ secrets.CLUSTER_SSH_KEY }}}}
  after:
    needs: call
    if: always()
    runs-on: self-hosted
    steps:
      - run: echo "got {" ".join(f"${{{{ needs.call.outputs.{name} }}}}" for name in shown)}."
"""


def exit_code_of(out):
    """After a called workflow fails, act runs no further job, so only its own log shows the output."""
    return int((re.findall(r"\| got (\d+)", out) or re.findall(r"::set-output:: exit-code=(\d+)", out))[-1])


@pytest.mark.parametrize("exit_code, verdict", [(0, "success"), (3, "failure")])
def test_slurm_job(repository, exit_code, verdict):
    repository.write(
        "job.sh", f'#SBATCH -N 2\necho "$SLURM_JOB_PARTITION $SLURM_JOB_NUM_NODES"; exit {exit_code}'
    )
    repository.write(".github/slurm.yml", "profiles: {quick: {partition: urgent}}")
    inputs = {"script": "job.sh", "profile": "quick", "runs-on": '["self-hosted"]'}
    code, out = repository.act(calling("slurm-job", inputs, ["exit-code", "verdict", "nodes"]))
    assert (code, "| urgent 2" in out) == (min(exit_code, 1), True)
    assert exit_code_of(out) == exit_code
    assert f"verdict={verdict}" in out if exit_code else "| got 0 success n1,n2." in out


def test_slurm_job_over_ssh(repository):
    inputs = {
        "run": "echo on $SLURMD_NODENAME",
        "ssh-host": "root@127.0.0.1:2222",
        "ssh-known-hosts": "${{ vars.CLUSTER_KNOWN_HOSTS }}",
    }
    code, out = repository.act(calling("slurm-job", inputs, ["verdict"]), ssh=True)
    assert (code, "| on n1" in out, "| got success." in out) == (0, True, True)


@pytest.mark.parametrize("build_code, test_code, shown", [(0, 0, 0), long_case(0, 4, 4), (2, 0, 2)])
def test_slurm_build_test(repository, build_code, test_code, shown):
    inputs = {
        "build": f"echo built with $SLURM_CPUS_PER_TASK | tee app build.log; exit {build_code}",
        "test": f"echo tested on $SLURM_JOB_NUM_NODES: $(cat app); exit {test_code}",
        "build-cpus-per-task": "4",
        "test-nodes": "2",
        "preflight": "echo probed",
        "logs": "build.log",
    }
    code, out = repository.act(calling("slurm-build-test", inputs, ["exit-code"]), artifacts=True)
    assert (code, exit_code_of(out)) == (min(shown, 1), shown)
    assert ("| tested on 2: built with 4" in out, out.count("| probed")) == (
        (False, 1) if build_code else (True, 3)
    )
    (build,) = [files for name, files in repository.artifacts().items() if name.startswith("slurm-build-")]
    assert build["attempt-1/logs/build.log"] == "built with 4\n"


@pytest.mark.parametrize(
    "inputs, shown",
    [
        ({"test-partition": "missing"}, "rejected ."),
        ({"build": "exit 2"}, "failure 1."),
        long_case({}, "success 2."),
    ],
    ids=["test-never-queued", "build-failed", "both-passed"],
)
def test_slurm_build_test_takes_all_its_outputs_from_one_job(repository, inputs, shown):
    """act shows no outputs of a called workflow that failed, so in its copy a failed step fails no job."""
    copy = repository.folder / "action/.github/workflows/slurm-build-test.yml"
    tolerant = "\n        continue-on-error: true"
    text = copy.read_text().replace("- id: build", f"- id: build{tolerant}")
    text = text.replace("Test\n        if: ${{", "Test\n        if: ${{ steps.build.outcome == 'success' &&")
    copy.write_text(text.replace("- id: test", f"- id: test{tolerant}"))
    inputs = {"build": "echo built", "test": "echo tested", **inputs}
    _, out = repository.act(calling("slurm-build-test", inputs, ["verdict", "job-id"]))
    assert f"| got {shown}" in out


def test_slurm_build_test_in_one_allocation(repository):
    inputs = {
        "one-allocation": True,
        "build": "echo built in job $SLURM_JOB_ID | tee build.log",
        "test": "echo tested on $SLURM_JOB_NUM_NODES: $(cat build.log); echo by=test >>$GITHUB_OUTPUT",
        "build-nodes": "3",
        "test-nodes": "2",
        "preflight": "echo probed",
        "logs": "build.log",
    }
    code, out = repository.act(
        calling("slurm-build-test", inputs, ["verdict", "job-id", "job-outputs"]), artifacts=True
    )
    assert code == 0
    assert "| tested on 2: built in job 1" in out
    assert out.count("| probed") == 2
    assert "::warning::With one-allocation" in out
    assert "2 steps ran in job 1" in out
    assert "| got success 1 {by: test}." in out
    logs = [files.get("attempt-1/logs/build.log") for files in repository.artifacts().values()]
    assert logs.count("built in job 1\n") == 2


def test_slurm_job_offers_the_shells_that_the_action_takes():
    workflow = yaml.safe_load((ROOT / ".github/workflows/slurm-job.yml").read_text())
    inputs = workflow[True]["workflow_call"]["inputs"]  # YAML reads the key `on` as true
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    assert inputs["shell"]["description"] == action["inputs"]["shell"]["description"]


@pytest.mark.parametrize("cure", [long_case(False), True])
def test_slurm_health(repository, cure):
    prepare = """s() { "$SLURM_ACTION_PYTHON" -m slurm_action "$@"; }
        s run -- true; s outage trip --reason 'the index'; s nodes add n3 --reason 'a fan'; echo prepared; "$@" """
    inputs = {"clear-outage": cure, "release-node": "n3" * cure, "submit": cure}
    code, out = repository.act(
        calling("slurm-health", inputs, ["exit-code", "outage"]), around=["bash", "-c", prepare, "bash"]
    )
    summaries = "".join(re.findall(r"(?s)Summary - (.*?)\n\[", out))
    assert (code, f"| got 0 {json.dumps(not cure)}." in out) == (0, True)
    assert ("the index" in summaries, "a fan" in summaries, "sees the working" in summaries) == (
        not cure,
        not cure,
        cure,
    )
    assert all(said in summaries for said in ("ok   controller", "Where the hours went"))


def template(name):
    return (TEMPLATES / f"{name}.yml").read_text()


def pull_request(source):
    return {
        "repository": {"full_name": "org/code"},
        "pull_request": {"head": {"repo": {"full_name": source}}},
    }


@pytest.mark.parametrize("source, runs", [("org/code", True), ("stranger/code", False)])
def test_the_first_job_runs_for_anyone_but_a_fork(repository, source, runs):
    code, out = repository.act(template("slurm-first-job"), event=pull_request(source))
    assert (code, "| Hello from n1" in out) == (0, runs)


def test_the_gpu_template(repository, gpu_libraries):
    """The sandbox has no GPU: the driver is a stand-in, and on n1 it has an ECC error."""
    repository.write("fault-n1", "ecc")
    repository.write("Makefile", "test:\n\tmkdir build; echo \"<testcase name='t'/>\" >build/junit.xml\n")
    env = {"LD_LIBRARY_PATH": str(gpu_libraries["cuda"]), "STAND_IN_DEVICES": "2"}
    code, out = repository.act(template("slurm-gpu-tests"), conf="PartitionName=gpu Nodes=ALL", env=env)
    assert code == 0
    assert all(said in out for said in ("ECC_UNCORRECTABLE", "Quarantined n1", "Tests: 1 passed"))


def test_the_matrix_template_gives_distinct_artifacts(repository):
    """Both clusters are the sandbox, as two of its partitions."""
    repository.write(".github/slurm.yml", "profiles: {north: {partition: ci}, south: {partition: urgent}}")
    repository.write("Makefile", 'test:\n\t@echo "$(SHARD) of $(SHARDS) in $$SLURM_JOB_PARTITION"\n')
    assert repository.act(template("slurm-matrix"), artifacts=True)[0] == 0
    logs = sorted(files["attempt-1/slurm.log"] for files in repository.artifacts().values())
    assert logs == [f"{shard} of 2 in {partition}\n" for shard in (1, 2) for partition in ("ci", "urgent")]


def test_the_ssh_template(repository):
    """Its two login nodes become a closed port, and sshd on loopback."""
    repository.write("Makefile", "test:\n\tmkdir build; echo on $$SLURMD_NODENAME >build/report.txt\n")
    workflow = re.sub(
        "ssh-host: .*", "ssh-host: root@127.0.0.1:2221, root@127.0.0.1:2222", template("slurm-over-ssh")
    )
    code, out = repository.act(
        workflow + "      - run: cat build/report.txt\n", labels=["ubuntu-latest"], ssh=True
    )
    assert (code, "| on n1" in out) == (0, True)


@pytest.mark.parametrize("path", sorted(TEMPLATES.glob("*.yml")), ids=lambda path: path.stem)
def test_every_template_is_guarded_and_described(path):
    assert set(json.loads(path.with_suffix(".properties.json").read_text())) == {
        "name",
        "description",
        "categories",
    }
    is_for_forks = "pull_request_target:" in path.read_text()
    guard = "forks: label:" if is_for_forks else "head.repo.full_name == github.repository"
    for line in ("cancel-in-progress: true", "permissions:\n  contents: read\n", guard):
        assert line in path.read_text()
