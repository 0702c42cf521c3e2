"""The benchmark template. Its clock is a stand-in that only the benchmark moves, so every figure is exact."""

import re
import subprocess

import yaml

from tests.support.step import ROOT, TOOLS, tool

TEMPLATE = (ROOT / "workflows-templates/slurm-benchmark.yml").read_text()
EVENT = {
    "repository": {"full_name": "org/code"},
    "pull_request": {"head": {"repo": {"full_name": "org/code"}}},
}
MAKEFILE = "benchmark: benchmark.sh\n\tinstall benchmark.sh benchmark\n"
DATE = '#!/bin/sh\nif [ "$*" = +%s%N ]; then cat "$CLOCK"; else exec /bin/date "$@"; fi\n'


def program(side, milliseconds):
    """Each call takes the next of these times. The first is the warm-up's."""
    return f"""#!/bin/bash
        times=({" ".join(map(str, milliseconds))})
        echo "ran {side} in job $SLURM_JOB_ID on $SLURMD_NODENAME with $SLURM_CPUS_ON_NODE CPUs"
        echo $(($(cat "$CLOCK") + times[$(cat calls 2>/dev/null | wc -l)] * 1000000)) >"$CLOCK"
        echo >>calls
    """


def benchmark(repository, base, head, workflow=TEMPLATE):
    """Commits the base, and leaves the pull request for the next commit."""
    repository.write("Makefile", MAKEFILE)
    repository.write("benchmark.sh", base)
    git = "git init -qb main && git add . && git -c user.name=t -c user.email=t@example.org commit -qm base"
    subprocess.run(git, shell=True, cwd=repository.root, check=True)
    repository.write("benchmark.sh", head)
    repository.write("stand-ins/date", DATE)
    (repository.root / "stand-ins/date").chmod(0o755)
    (repository.root / "stand-ins/python3").symlink_to(tool("python3.9"))
    (repository.folder / "clock").write_text("1700000000000000000\n")
    env = {
        "CLOCK": str(repository.folder / "clock"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(TOOLS / "wheels"),
    }
    return repository.act(re.sub(r"ROUNDS: \d+", "ROUNDS: 4", workflow), event=EVENT, env=env)


def comparing_again(*cases):
    """The template, and then its last step once more for each pair of times, since SciPy is costly to install."""
    workflow = yaml.safe_load(TEMPLATE)
    workflow["on"] = workflow.pop(True)  # YAML reads the key `on` as true
    steps = workflow["jobs"]["benchmark"]["steps"]
    compare = steps[-1]
    for case in cases:
        writes = [f"printf '%s000000\\n' {ms} >sides/{side}.times" for side, ms in case.items()]
        steps += yaml.safe_load(yaml.safe_dump([{"run": "\n".join(writes)}, compare]))
    return yaml.safe_dump(workflow)


def test_both_sides_take_turns_in_one_job_and_the_summary_compares_them(repository):
    """The differences are 0.1, 0.3, 0.1 and 0.3 s, so the interval is 0.2 +- 3.1824 * 0.11547 / 2 s, of 2 s.

    Unpaired, or with the warm-up, these times would be noise.
    """
    code, out = benchmark(
        repository,
        program("base", [9000, 1000, 2000, 3000, 2000]),
        program("head", [5000, 1100, 2300, 3100, 2300]),
        comparing_again(
            {"base": "1100 2300 3100 2300", "head": "1000 2000 3000 2000"},
            {"base": "1000 2000 3000 2000", "head": "1100 1900 3300 2100"},
        ),
    )
    assert code == 0
    sides, places = zip(*re.findall(r"\| ran (\w+) in (.*)", out))
    assert " ".join(sides) == "head base " + "base head head base base head head base"
    assert set(places) == {"job 1 on n1 with 16 CPUs"}  # the whole node
    slower, faster, noise = re.findall(r"(?s)Summary - (### Benchmark.*?)\s*\n\[", out)
    assert slower.splitlines() == [
        "### Benchmark: 4 rounds",
        "",
        "| | mean time | spread |",
        "|---|--:|---|",
        "| base | 2.000 s | standard deviation 0.816 s |",
        "| pull request | 2.200 s | standard deviation 0.825 s |",
        "| paired difference | +10.00% | 95% confidence interval +0.81% to +19.19% |",
        "",
        "The pull request is slower than its base, by more than noise.",
    ]
    assert "-9.09% | 95% confidence interval -17.44% to -0.74% |\n\nThe pull request is faster" in faster
    assert "+5.00% | 95% confidence interval -7.99% to +17.99% |\n\nThe difference cannot be told" in noise


def test_a_benchmark_that_fails_in_a_pipe_fails_the_job_and_is_not_compared(repository):
    workflow = TEMPLATE.replace("./benchmark #", "./benchmark | cat #")
    fails_in_round_1 = program("head", [1, 1]) + '[ "$(wc -l <calls)" = 1 ]'
    code, out = benchmark(repository, program("base", [1, 1]), fails_in_round_1, workflow)
    assert code == 1
    assert re.findall(r"\| ran (\w+) in job 1", out)[:4] == ["head", "base", "base", "head"]
    assert re.search(r"Success - Main Release", out)
    assert not re.search(r"Round 2|Main Install SciPy|### Benchmark", out)


def test_the_nodes_are_neither_shared_nor_replaced():
    steps = yaml.safe_load(TEMPLATE)["jobs"]["benchmark"]["steps"]
    (inputs,) = [step["with"] for step in steps if step.get("name") == "Enter"]
    assert (inputs["exclusive"], inputs["retries"], inputs["preempt-retries"]) == (True, 0, 0)
