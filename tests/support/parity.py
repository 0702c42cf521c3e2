"""Runs a workflow of tests/act/moved under act, as it is or with `enter` and `release`, and records each step.

A workflow starts with comments that say what it covers and what it does on the runner:

    # patterns: a, b      what it covers
    # shows: text         a whole line that it prints; there may be several
    # fails: id, id       the steps that fail
    # skips: id, id       the steps that do not run

act can lose the last lines of a step that fails, so such a step sleeps for half a second first.
It can also add an empty line to a step whose last line is written in two parts, so empty lines at a step's end
are not recorded. `check_endings` in tests/support/allocation.py checks those without act.
"""

import json
import re
import shutil
from collections import defaultdict
from dataclasses import dataclass, field

import yaml

from .act import ACTION
from .step import ROOT

CORPUS = ROOT / "tests/act/moved"
RUNNER, LOGIN_NODE, SSH = "the runner", "a login node", "ssh"

# Where each folder is under act, and where it is over SSH.
_FOLDERS = {
    "WORKSPACE": r"/[\w./-]+/(cache/\w+/hostexecutor|remote/ws-[^/\s]+/workspace)",
    "TEMP": r"/[\w./-]+/(cache/\w+/tmp|remote/ws-[^/\s]+/temp)",
    "ACTION": r"/[\w./-]+/(cache/\w+/act|remote/ws-[^/\s]+)/actions/[^/\s]+",
}
_SAY_WHERE = {
    "python": 'print("this step ran on", __import__("os").getenv("SLURMD_NODENAME", "the runner"), flush=True)',
    "perl": 'print "this step ran on ", $ENV{SLURMD_NODENAME} // "the runner", "\\n";',
    "node": 'console.log("this step ran on", process.env.SLURMD_NODENAME ?? "the runner");',
    "sh": 'echo "this step ran on ${SLURMD_NODENAME:-the runner}"',
}
_TRACE_OF_SAY_WHERE = re.compile(r"\++ echo 'this step ran on .*'")
_PRODUCTS_LINE = re.compile(r"slurm-action:|  \| |::error title=Slurm job|::notice title=slurm-action")


@dataclass
class StepRecord:
    outcome: str = ""
    exit_code: str = ""  # act shows none after continue-on-error
    places: list = field(default_factory=list)  # one for each time that its text ran
    lines: list = field(default_factory=list)
    outputs: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    path: list = field(default_factory=list)
    summary: str = ""


@dataclass
class Run:
    code: int
    jobs: dict  # each job's result, by the job's id and matrix
    steps: dict  # by (job, matrix, step id, inner step id...)
    added: dict  # the same, for `enter` and `release`
    said: list  # all that those two printed


class Workflow:
    def __init__(self, name):
        self.text = (CORPUS / f"{name}.yml").read_text()
        self.shows = re.findall(r"(?m)^# shows: (.*)", self.text)
        self.patterns, self.fails, self.skips = map(self._listed, ("patterns", "fails", "skips"))

    def _listed(self, label):
        found = re.search(rf"(?m)^# {label}: (.*)", self.text)
        return set(found[1].split(", ")) if found else set()

    def _load(self):
        """Gives each step an id, since act's own are positions, which `enter` would shift."""
        workflow = yaml.safe_load(self.text)
        workflow["on"] = workflow.pop(True)  # as YAML 1.1 reads `on`
        for job in workflow["jobs"].values():
            for number, step in enumerate(job["steps"]):
                step.setdefault("id", f"step-{number}")
        return workflow

    def steps(self):
        """The workflow's own steps, by job and id."""
        jobs = self._load()["jobs"]
        return {(name, step["id"]): step for name, job in jobs.items() for step in job["steps"]}

    def run(self, repository, way):
        shutil.copytree(CORPUS / "repository", repository.root)
        tools = shutil.copytree(CORPUS / "tools", repository.folder / "tools")
        for path in [*repository.root.rglob("action.yml"), *tools.rglob("action.yml")]:
            action = yaml.safe_load(path.read_text())
            _say_where(action["runs"].get("steps", []))
            path.write_text(yaml.safe_dump(action))
        # A login shell prints the same banner on the runner as on the cluster.
        shutil.copy(repository.site.home / ".bashrc", repository.folder / ".bash_profile")

        workflow = self._load()
        listing = {"uses": "org/listing@v1", "with": {"workspace": _FOLDERS["WORKSPACE"]}}
        for job in workflow["jobs"].values():
            _say_where(job["steps"])
            job["steps"].append({"id": "listing", "if": "always()", **listing})
            if way != RUNNER:
                _add_two_steps(job["steps"], _over_ssh(repository) if way == SSH else {})
        flags = ["--json", "--local-repository", f"org/tools@v1={tools}"]
        flags += ["--local-repository", f"org/listing@v1={CORPUS}/listing"]
        text = yaml.dump(workflow, Dumper=_WithoutAliases, sort_keys=False)
        return _read(*repository.act(text, ssh=way == SSH, slurm=way != RUNNER, flags=flags))


class _WithoutAliases(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True


def has_text(step):
    """Whether it is a shell step with more than one expression, which the corpus uses for an empty `run`."""
    return "run" in step and not re.fullmatch(r"\$\{\{[^}]*\}\}", step["run"])


def is_kept(step):
    return step.get("env", {}).get("SLURM_ACTION_ALLOCATION") == "none"


def _say_where(steps):
    for step in filter(has_text, steps):
        language = next((name for name in _SAY_WHERE if step.get("shell", "").startswith(name)), "sh")
        step["run"] = f"{_SAY_WHERE[language]}\n{step['run']}"


def _over_ssh(repository):
    return {
        "ssh-host": "root@127.0.0.1:2222",
        "ssh-key": "${{ secrets.CLUSTER_SSH_KEY }}",
        "ssh-known-hosts": "${{ vars.CLUSTER_KNOWN_HOSTS }}",
        "remote-dir": str(repository.folder / "remote"),
    }


def _add_two_steps(steps, inputs):
    enter, release = (
        {"command": "enter", "upload": "never", **inputs},
        {"command": "release", "upload": "never"},
    )
    steps.insert(1, {"id": "enter", "uses": ACTION, "with": enter})
    steps.append({"id": "release", "if": "always()", "uses": ACTION, "with": release})


def _neutral(text):
    for word, pattern in _FOLDERS.items():
        text = re.sub(pattern, word, text)
    return text


def _read(code, log):
    jobs, events = {}, defaultdict(list)
    for event in (json.loads(line) for line in log.split("\n") if line.startswith("{")):
        job = (event.get("jobID"), json.dumps(event.get("matrix"), sort_keys=True))
        if "jobResult" in event:
            jobs[job] = event["jobResult"]
        elif event.get("stage") == "Main":
            events[(*job, *event["stepID"])].append(event)
    steps = {key: _record(each) for key, each in events.items() if key[2] not in ("enter", "release")}
    added = {key: _record(each) for key, each in events.items() if key not in steps}
    return Run(code, jobs, steps, added, [event["msg"] for key in added for event in events[key]])


def _record(events):
    step, fence = StepRecord(), None
    for event in events:
        command, value = event.get("command"), _neutral(event.get("arg", ""))
        if "stepResult" in event:
            step.outcome = event["stepResult"]
        elif command == "set-output":
            step.outputs[event["name"]] = value
        elif command == "set-env":
            step.env[event["name"]] = value
        elif command == "add-path":
            step.path += [value] * ("/slurm-action/" not in value)
        elif command == "summary":
            step.summary = _neutral(event["content"]).strip("\n")
        elif command == "stop-commands":
            fence = value
        elif command and command == fence:
            fence = None
        elif command == "ignored":  # a command behind a fence is not the same as one that acts
            _add_line(step, f"ignored {event['raw']}")
        elif command or event.get("raw_output"):
            _add_line(step, event.get("raw", event["msg"]))
        elif found := re.search(r"^exit status (\d+)$", event["msg"]):
            step.exit_code = found[1]
    while step.lines[-1:] == [""]:
        step.lines.pop()
    return step


def _add_line(step, line):
    line = _neutral(line.rstrip("\r\n"))
    if found := re.fullmatch(r"this step ran on (the runner|n\d)", line):
        step.places.append(RUNNER if found[1] == RUNNER else "a node")
    elif not _PRODUCTS_LINE.match(line) and not _TRACE_OF_SAY_WHERE.fullmatch(line):
        step.lines.append(line)
