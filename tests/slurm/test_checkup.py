"""After a failure that no line explains, the nodes are asked. Each fault comes from outside, mid-command."""

import subprocess

import pytest

from tests.conftest import start_cluster
from tests.support.allocation import Held
from tests.support.marks import long_case
from tests.support.small_disk import fill, small_disk
from tests.support.step import Step, until

# It works in its folder once, and says nothing when it fails.
WAITS = '[ $SLURM_ACTION_ATTEMPT = 1 ] || exit 0; echo waiting; until [ -e "$HOME/go" ]; do sleep 0.1; done; exit 3'
NVIDIA_SMI = """#!/bin/sh
echo "GPU 0: Stand-in (UUID: GPU-0)"
[ -e "$HOME/lost-$SLURMD_NODENAME" ] || { echo "GPU 1: Stand-in (UUID: GPU-1)"; exit; }
echo "Unable to determine the device handle for gpu 0000:3B:00.0: Unknown Error"
exit 15
"""


def fails_after(step, fault, **options):
    call = step.begin(WAITS, **options).wait_for("waiting\n")
    fault()
    (step.env["HOME"] / "go").touch()
    return call.finish()


def record_of(call):
    return (call.job_dir / "attempt-1/record").read_text()


def with_gpus(step, text=NVIDIA_SMI):
    path = step.folder / "shims" / "nvidia-smi"
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_a_check_up_that_is_killed_leaves_no_file_in_the_workspace(step):
    dd = step.folder / "shims" / "dd"
    then = f"case $2 in of={step.workspace}/*) echo >>{dd}.ran; kill -KILL 0 ;; esac"
    dd.write_text(f'#!/bin/sh\n/bin/dd "$@" && {then}\n')
    dd.chmod(0o755)
    step.run("exit 3", retries=0)
    assert dd.with_suffix(".ran").exists()
    assert list(step.workspace.iterdir()) == []


class Mounted:
    """A cluster whose nodes each have their own mounts of a workspace and of a temporary folder."""

    def __init__(self, step, cluster):
        self.step, self.cluster = step, cluster

    def on(self, node, *command):
        pid = (self.cluster.folder / "run" / f"{node}.pid").read_text().strip()
        subprocess.run(["nsenter", "--mount", "--target", pid, *command], check=True)


@pytest.fixture
def mounted(tmp_path, monkeypatch):
    monkeypatch.setenv("SANDBOX_NODE_SETUP", "true")
    with small_disk(tmp_path / "the scratch") as scratch, small_disk(tmp_path / "local") as local:
        cluster = start_cluster(tmp_path, "plain")
        step = Step(tmp_path, **cluster.env, TMPDIR=local)
        (scratch / "code").mkdir()
        step.workspace.rmdir()
        step.workspace.symlink_to(scratch / "code")
        site = Mounted(step, cluster)
        site.scratch, site.local = scratch, local
        yield site
        step.close()
        cluster.close()


@pytest.mark.parametrize("nodes, guilty", [(1, "n1"), (2, "n2")])
def test_a_lost_mount_is_retried_elsewhere(mounted, nodes, guilty):
    step = mounted.step
    call = fails_after(step, lambda: mounted.on(guilty, "umount", "--lazy", mounted.scratch), nodes=nodes)
    assert (call.verdicts, step.quarantined()) == (["node-fault", "success"], [guilty])
    assert call.attempts[0]["reason"] == (
        f"The job exited with code 3, and then {guilty} had lost the mount {mounted.scratch}, "
        "which held the workspace."
    )


@pytest.mark.long
def test_a_node_that_loses_the_job_folder_too_costs_one_retry(mounted):
    call = mounted.step.begin(WAITS, job_dir=mounted.scratch / "job").wait_for("waiting\n")
    mounted.on("n1", "umount", "--lazy", mounted.scratch)
    (mounted.step.env["HOME"] / "go").touch()
    call.process.wait(400)  # the node waits for the filesystem, and then the runner for the record
    assert call.finish().verdicts == ["infrastructure", "success"]


def test_a_node_that_never_had_the_mount_is_not_blamed(mounted):
    mounted.on("n2", "umount", mounted.scratch)
    mounted.on("n1", "mount", "-o", "remount,bind,ro", mounted.local)
    assert mounted.step.run("exit 3", nodes=2).verdicts == ["failure"]


def test_a_disk_that_turns_read_only_is_its_nodes_fault(mounted):
    def fault():
        mounted.on("n2", "mount", "-o", "remount,bind,ro", mounted.local)

    call = fails_after(mounted.step, fault, nodes=2)
    assert call.verdicts == ["node-fault", "success"]
    assert "n2 could no longer write in its temporary folder (Read-only" in call.attempts[0]["reason"]


@pytest.mark.long
def test_a_workspace_that_every_node_loses_condemns_none(mounted):
    def fault():
        for node in ("n1", "n2"):
            mounted.on(node, "mount", "-o", "remount,bind,ro", mounted.scratch)

    call = fails_after(mounted.step, fault, nodes=2)
    assert (call.verdicts, mounted.step.quarantined()) == (["infrastructure", "success"], [])


@pytest.mark.long
def test_a_command_that_removes_a_bound_folder_has_lost_no_mount(mounted):
    bound = mounted.scratch / "bound"
    bound.mkdir()
    mounted.on("n1", "mount", "--bind", bound, mounted.local)
    assert mounted.step.run(f"rm -r '{bound}'; exit 3").verdicts == ["failure"]


def test_steps_with_mounts_of_their_own_have_lost_none(step):
    (step.folder / "tmp").mkdir()
    private = """exec unshare --mount bash -c 'mount -t tmpfs none "$TMPDIR" && exec "$@"' - "$@" """
    words = "while [[ $1 == -* ]]; do shift; done; " + private
    step.shim("srun", words)
    call = step.run("exit 3", setup=f"export TMPDIR={step.folder}/tmp")
    assert call.verdicts == ["failure"]
    assert f"temporary-mount step:{step.folder}/tmp {step.folder}/tmp tmpfs" in record_of(call)


@pytest.mark.parametrize("options", [{"run": "exit 3", "nodes": 2}, {"script": "job.sh"}])
def test_a_node_that_srun_never_reached_is_not_blamed(step, options):
    step.write("job.sh", "#!/bin/bash\n#SBATCH -N2\nexit 3\n")
    refusal = "srun: error: Task launch for StepId=1.0 failed on node n2: Connection timed out"
    step.shim("srun", f'[[ $* == *after* ]] && echo "{refusal}"; exit 1')
    call = step.cli("run", **options)
    assert call.verdicts == ["failure"]
    assert "check_after=n2 launch - Connection timed out" in record_of(call)


@pytest.mark.long
def test_a_full_disk_counts_only_if_it_had_room_and_condemns_no_node(mounted):
    call = fails_after(mounted.step, lambda: fill(mounted.scratch))
    assert (call.verdicts, mounted.step.quarantined()) == (["infrastructure", "success"], [])
    assert mounted.step.run("exit 3").verdicts == ["failure"]


@pytest.mark.parametrize("nodes, guilty", [(1, "n1"), long_case(2, "n2")])
def test_a_lost_slurmd_is_retried_elsewhere(mounted, nodes, guilty):
    call = fails_after(mounted.step, lambda: mounted.cluster.stop(guilty), nodes=nodes)
    assert call.verdicts == ["node-fault", "success"]
    assert f"{guilty} could no longer start a task" in call.attempts[0]["reason"]


def test_a_slurmd_that_is_lost_between_two_steps_is_found(mounted):
    held = Held(mounted.step, nodes=2)
    mounted.cluster.stop("n2")
    call = held.run("[ $SLURM_ACTION_ATTEMPT = 2 ] || srun true 2>/dev/null")
    assert call.verdicts == ["node-fault", "success"]
    assert "n2 could no longer start a task" in call.attempts[0]["reason"]


@pytest.mark.parametrize(
    "asked, guilty",
    [
        ("--gpus=2", "n1"),
        ("--nodes=2 --gpus-per-node=2", "n2"),
        long_case("--nodes=2 --gres=gpu:2", "n2"),
        long_case("--ntasks=4 --gpus-per-task=1", "n2"),
    ],
)
def test_a_lost_gpu_is_retried_elsewhere(step, asked, guilty):
    with_gpus(step)
    call = fails_after(step, (step.env["HOME"] / f"lost-{guilty}").touch, sbatch_args=asked)
    assert (call.verdicts, step.quarantined()) == (["node-fault", "success"], [guilty])
    assert f"{guilty} showed 1 of the 2 GPUs that it had shown" in call.attempts[0]["reason"]


def test_a_gpu_that_was_lost_before_or_cannot_be_asked_blames_nobody(step):
    program = with_gpus(step)
    assert step.run(f"rm {program}; exit 3", gpus=2).verdicts == ["failure"]
    with_gpus(step)
    no_library = f"printf '#!/bin/sh\\nexit 12\\n' >{program}; exit 3"
    assert step.run(no_library, gpus=2).verdicts == ["failure"]
    with_gpus(step)
    (step.env["HOME"] / "lost-n1").touch()
    assert step.run("exit 3", gpus=2).verdicts == ["failure"]


def test_a_node_that_is_drained_under_the_command_is_left(step, cluster):
    call = fails_after(step, lambda: cluster.set_node("n2", "drain"), nodes=2)
    assert call.verdicts == ["node-fault", "success"]
    assert "n2 had been taken out of service (draining: test)" in call.attempts[0]["reason"]


def test_a_node_that_was_drained_before_the_command_is_not_blamed(step):
    drains = "scontrol update node=$SLURMD_NODENAME state=drain reason=upgrade; sleep 1.1"
    assert step.run("exit 3", setup=drains).verdicts == ["failure"]


@pytest.mark.parametrize(
    "deed",
    [
        'rm -r "$PWD" "$TMPDIR"',
        'chmod 0 "$PWD" "$TMPDIR"',
        long_case('chmod a-w "$PWD" "$TMPDIR"'),
        long_case('rm -r "$PWD"; ln -s /proc "$PWD"'),
        long_case('rm -r "$PWD"; touch "$PWD"'),
    ],
)
def test_what_a_command_does_to_its_own_folders_is_a_failure(user_step, deed):
    setup = 'export TMPDIR=$HOME/tmp; mkdir "$TMPDIR"'
    call = user_step.run(f"{deed}; exit 3", setup=setup, nodes=2)
    assert (call.verdict, call.verdicts) == (("failure", 3), ["failure"])
    assert "check_after=n2 workspace " in record_of(call)


def test_a_check_that_cannot_run_blames_nobody(step):
    refuses = 'echo "srun: error: Task launch for StepId=1.0 failed on node n1: Connection refused"; exit 1'
    step.shim("srun", refuses)
    step.shim("scontrol", '[ "$2" != slurmd ] || exit 1')
    step.shim("sinfo", "exit 1")
    assert step.run("exit 3").verdicts == ["failure"]


def test_a_passing_job_asks_little_and_leaves_nothing(step):
    sruns, sinfos = step.shim("srun"), step.shim("sinfo")
    changed = step.workspace.stat().st_mtime_ns
    assert (step.run("true").code, sruns()) == (0, [])
    assert (step.run("true", nodes=2).code, len(sruns())) == (0, 1)
    assert (sinfos(), step.workspace.stat().st_mtime_ns) == ([], changed)


def test_a_batch_scripts_first_step_keeps_its_number(step):
    step.write("job.sh", "#!/bin/bash\n#SBATCH -N2\nsrun -N1 -n1 printenv SLURM_STEP_ID >id; exit 3\n")
    assert (step.cli("run", script="job.sh").verdicts, step.lines("id")) == (["failure"], ["0"])
    assert sorted(path.name for path in step.workspace.iterdir()) == ["id", "job.sh"]


def test_a_step_of_an_allocation_moves_to_new_nodes(step):
    with_gpus(step)
    held = step.cli("allocate", gpus=2).out.strip()
    call = fails_after(step, (step.env["HOME"] / "lost-n1").touch, allocation=held)
    assert (call.verdicts, call.attempts[1]["nodes"]) == (["node-fault", "success"], ["n2"])
    step.cli("release", allocation=held)
    until(lambda: step.quarantined() == ["n1"])
