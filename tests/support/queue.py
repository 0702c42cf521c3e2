"""Runs of one workflow job, each on a runner of its own, while the cluster is full."""

import json
import shutil
import signal

from .step import github, until

BY_AGE = ("PriorityType=priority/multifactor", "PriorityWeightAge=1000")
PROFILES = """
profiles:
  a100: {sbatch-args: --nodelist=n1, setup: export KIND=a100}
  h100: {sbatch-args: --nodelist=n2, setup: export KIND=h100}
  wrong: {partition: none-such}
  too-long: {time: 9h}
"""


class Pushes:
    def __init__(self, step, cluster, shared=None, **options):
        """Runners' folders go in `shared`. Only the workspace of the last push is left."""
        self._step, self._cluster, self._options = step, cluster, {"keep_place": "10m", **options}
        self._shared, self._runners = shared or step.folder, []
        self._blocker = cluster.occupy("n[1-4]")
        until(lambda: cluster.state(self._blocker) == "RUNNING", "the cluster to be full")

    def start(self, text, branch="main", env=(), **options):
        runner = self._shared / f"runner-{len(self._runners)}"
        self._runners.append(runner)
        self._step.workspace = runner / "work"
        self._step.write(".github/slurm.yml", PROFILES)
        (runner / "temp").mkdir()
        env = {
            **github(branch, commit=runner.name, GITHUB_EVENT_NAME="push", GITHUB_JOB="test"),
            "GITHUB_SERVER_URL": "https://example.org",
            "GITHUB_RUN_ID": str(len(self._runners)),
            "GITHUB_WORKSPACE": runner / "work",
            "RUNNER_TEMP": runner / "temp",
            **dict(env),
        }
        options = {**self._options, **({"run": text} if text else {}), **options}
        return self._step.start(options.pop("command", "run"), env=env, **options)

    def cancelled(self, text, **how):
        """It returns the job's id."""
        call = self.start(text, **how)
        job_id = call.job_id
        call.wait_for("for profile h100" * ("profile" in self._options))
        call.process.send_signal(signal.SIGINT)
        assert call.finish().verdict == ("cancelled", 130)
        assert "keeps its place in the queue" in call.text
        self.clean_up()
        return job_id

    def clean_up(self):
        shutil.rmtree(self._runners[-1])

    def free_the_nodes(self):
        self._cluster("scancel", self._blocker)


def as_the_workflows(**variables):
    return {**variables, "_SLURM_ACTION_ENV": json.dumps(variables)}


def check_takeover(step, cluster, shared=None):
    """The second push runs before a rival that came between the two, and nothing of the first is left."""
    pushes = Pushes(step, cluster, shared, nodes=4, exclusive="true")
    old = as_the_workflows(OLD="of-the-old-run", BOTH="of-the-old-run", OLD_TOKEN="secret-of-the-old-run")
    job_id = pushes.cancelled("echo of-the-old-run", env=old, setup="echo of-the-old-run")
    rival = cluster.occupy("n[1-4]")
    second = pushes.start("env; echo done", env=as_the_workflows(BOTH="new"))
    second.wait_for(f"Took over job {job_id} ").wait_for("Its place in the queue has already waited")
    stored = list((cluster.folder / "state").rglob(f"job.{job_id}/*"))
    assert len(stored) == 2  # its script and its environment
    assert [path for path in stored if b"of-the-old-run" in path.read_bytes()] == []
    assert "example.org/org/code/actions/runs/2" in cluster("squeue", "-h", "-j", job_id, "-o", "%k")
    pushes.free_the_nodes()
    assert (second.finish().verdict, second.job_id) == (("success", 0), job_id)
    assert not cluster.has_ended(rival)
    assert {"BOTH=new", "GITHUB_SHA=runner-1", "done"} <= set(second.out.splitlines())
    assert "of-the-old-run" not in second.text
    assert "runner-0" not in second.text
    assert "It took over a place in the queue that had already waited" in second.summary
