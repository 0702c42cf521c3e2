"""Small batch scripts that must do under the action what they do under sbatch, by topic.

Each is submitted as ci/job.sh. One that is sent a signal exits 3, since the action lets no such job pass.
"""

from .both_ways import Script

_AWAIT_SIGNAL = "touch ready; for _ in {1..300}; do [ -z $got ] || break; sleep 0.1; done"


def waiting_for(signals, action):
    """Shell text that waits for one of the signals, runs the action and exits 0.

    Slurm signals a step's processes one by one. If the sleep died first, the shell could end before its own
    signal came, so the sleep ignores them.
    """
    handler = f"{action}; kill $!; exit 0"
    return f'trap "" {signals}; sleep 100 & trap "{handler}" {signals}; touch ready; wait'


def _trapping(name):
    """scancel knows some signals only by number, such as 30 for PWR and 35 for RTMIN+1."""
    body = f"""
        trap 'echo caught {name}; got=1' {name}
        sleep 60 & child=$!
        {_AWAIT_SIGNAL}
        sleep 0.5; kill $child && echo the child lived
        exit 3"""
    return Script(body, f"caught {name}\nthe child lived", scancel=("--batch", f"--signal={name}"))


SIGNALS = {
    **{f"trap-{name}": _trapping(name) for name in ("USR1", "USR2", "URG", "TERM", "INT", "HUP")},
    **{f"trap-{number}": _trapping(number) for number in (30, 35)},
    "no-trap": Script(
        "echo waiting; touch ready; exec sleep 30", "waiting", scancel=("--batch", "--signal=USR1")
    ),
    "signal-to-all": Script(
        f"""
        trap 'echo caught' USR1
        ({waiting_for("USR1", "echo the child too >child")}) &
        {{ wait; wait; }} 2>/dev/null; exit 3""",
        "the child too",
        scancel=("--full", "--signal=USR1"),
    ),
    "signal-to-steps": Script(
        f"""srun bash -c '{waiting_for("USR1", "echo saved")}'; echo "srun $?" """,
        "saved\nsrun 0",
        scancel=("--signal=USR1",),
    ),
    "masks": Script("grep -E '^Sig(Blk|Ign)' /proc/self/status; trap -p", "SigIgn"),
    "signals-itself": Script("trap 'echo caught' USR1; kill -USR1 $$; echo after", "caught\nafter"),
    "kills-itself": Script("echo before; kill -KILL $$", "before"),
    "closed-pipe": Script('yes | head -1; echo "${PIPESTATUS[*]}"', "y\n"),
    "exit-trap": Script("trap 'echo leaving with $?' EXIT; exit 5", "leaving with 5"),
}

# Slurm sends a warning up to 30 s early. At 80 s before the limit, a script still has 10 s to set its trap.
WARNINGS = {
    **{
        f"warning-{name}": Script(
            f"""
            #SBATCH -t 2 --signal=B:{name}@80
            trap 'echo caught {name}; kill $!; exit 0' {name}
            sleep 100 & wait""",
            f"caught {name}",
        )
        for name in ("USR1", "URG", "TERM")
    },
    "warning-to-steps": Script(
        f"""
        #SBATCH -t 2 --signal=USR1@80
        trap 'echo the script too' USR1
        srun bash -c '{waiting_for("USR1", "echo saved")}'""",
        "saved",
    ),
}

PROCESSES = {
    "leads-its-group": Script("[ $(ps -o pgid= $$) = $$ ] && echo leader", "leader"),
    "task-pid": Script("[ $SLURM_TASK_PID = $$ ] && echo mine", "mine"),
    "kill-0": Script(
        """
        sleep 60 & child=$!
        sleep 0.2; trap '' TERM; kill 0; wait $child; echo "child $?" """,
        "child 143",
    ),
    "kill-0-on-exit": Script("trap 'kill 0' EXIT; sleep 60 & echo done", "done"),
    "kills-its-group": Script("""trap 'echo caught' TERM; kill -- -$$; echo after""", "caught\nafter"),
    "waits-for-children": Script(
        "for n in 1 2; do (sleep 0.$n; echo $n >part$n) & done; wait; cat part?", "1\n2"
    ),
    "leaves-a-child": Script("(sleep 20; touch late) & echo left", "left"),
    "tees-itself": Script("exec > >(tee copy); echo both; sleep 0.3", "both"),
    "descriptors": Script("ls /proc/self/fd", "0\n1\n2"),
    "umask": Script("umask; touch made; stat -c %a made", "0027\n640", prelude="umask 027"),
    "ulimit": Script("ulimit -Sn; ulimit -Ss; ulimit -Sc", "777\n4096", prelude="ulimit -Sn 777 -Ss 4096"),
    "no-stdin": Script('cat; readlink /proc/self/fd/0; read -r line; echo "read $?"', "/dev/null\nread 1"),
    "last-exit-code": Script("false; echo went on; (exit 200)", "went on"),
}

NAMES = {
    "default-name": Script("echo $SLURM_JOB_NAME", "job.sh"),
    "own-name": Script(
        """
        #SBATCH -J "my job"
        echo $SLURM_JOB_NAME; squeue -h -j $SLURM_JOB_ID -o %j; srun printenv SLURM_JOB_NAME""",
        "my job\nmy job\nmy job",
    ),
    "name-from-the-site": Script(
        "#SBATCH -J mine\necho $SLURM_JOB_NAME", "site", env={"SBATCH_JOB_NAME": "site"}
    ),
    "is-a-copy": Script('cmp "$0" ci/job.sh && [ ! "$0" -ef ci/job.sh ] && echo a copy', "a copy"),
    "knows-that-it-is-a-job": Script('basename "$0"', "slurm_script"),
    "calls-itself": Script('if [ $# = 0 ]; then "$0" again; else echo "$1"; fi', "again"),
    "arguments": Script(
        """printf '[%s]' "$@"; echo " $#" """,
        "[a b][][-n][$HOME][*][{0}][it's] 7",
        arguments=("a b", "", "-n", "$HOME", "*", "{0}", "it's"),
    ),
    "chdir": Script(
        '#SBATCH --chdir=sub\necho "$PWD $SLURM_SUBMIT_DIR"; touch made',
        "TOP/workspace/sub TOP/workspace",
        files={"sub/keep": ""},
        logs=("sub/slurm-ID.out",),
    ),
    "first-run": Script('#SBATCH --requeue\necho "restarts ${SLURM_RESTART_COUNT-unset}"', "restarts unset"),
}

FILES = {
    "greps-its-output": Script(
        """
        #SBATCH -o run-%j.log
        echo 1 test FAILED
        if grep -q FAILED run-$SLURM_JOB_ID.log; then exit 1; fi""",
        "1 test FAILED",
        logs=("run-ID.log",),
    ),
    "greps-the-default": Script("echo FAILED; ! grep -q FAILED slurm-$SLURM_JOB_ID.out", "FAILED"),
    "moves-its-output": Script("#SBATCH -o out\necho one; mv out kept; echo two", "one\ntwo", logs=("kept",)),
    "two-files": Script(
        "#SBATCH -J unit -o %x-%j.out -e %x-%j.err\necho out; echo err >&2",
        "err",
        logs=("unit-ID.out", "unit-ID.err"),
    ),
    "only-errors": Script(
        "#SBATCH -e errors\necho out; echo err >&2", "err", logs=("slurm-ID.out", "errors")
    ),
    "patterns": Script(
        "#SBATCH -o logs/%u_%3n_%t_%A_%a_%%.log\necho here",
        "here",
        files={"logs/keep": ""},
        logs=("logs/*_000_0_ID_4294967294_%.log",),
    ),
    "truncates": Script("#SBATCH -o out\necho new", "new", files={"out": "old\n"}, logs=("out",)),
    "appends": Script(
        "#SBATCH -o all -e errors --open-mode=append\necho new; echo err >&2",
        "old\nnew",
        files={"all": "old\n"},
        logs=("all", "errors"),
    ),
    "output-after-chdir": Script(
        "#SBATCH -D sub -o out\necho here", "here", files={"sub/keep": ""}, logs=("sub/out",)
    ),
    "output-from-the-site": Script("echo here", "here", env={"SBATCH_OUTPUT": "site-%j"}, logs=("site-ID",)),
    "input": Script(
        "#SBATCH -i data\nread -r first; echo got $first; cat", "got a\nb", files={"data": "a\nb\n"}
    ),
    "both-streams-in-order": Script("echo 1; echo 2 >&2; echo 3; printf 'no newline'", "1\n2\n3\nno newline"),
}

_DIFFERENT = "(SLURM_ACTION_.*|GITHUB_.*|SLURM_TASK_PID|SLURM_JOB_(START_TIME|END_TIME|SLUID)|SHLVL|OLDPWD)"
ENVIRONMENT = {
    "whole-environment": Script(f"#SBATCH -w n3\nenv | grep -vE '^{_DIFFERENT}=' | sort", "SLURM_JOB_ID=ID"),
    "odd-values": Script('printf "%s\\n" "$ODD"', "a 'b'\n$c", env={"ODD": "a 'b'\n$c"}),
    "exported-function": Script("greet", "hello", prelude="greet() { echo hello; }; export -f greet"),
    "export-none": Script('#SBATCH --export=NONE\necho "${MINE-unset}"', "unset", env={"MINE": "1"}),
    "export-some": Script(
        '#SBATCH --export=ONE,NEW=3\necho "$ONE ${TWO-unset} $NEW"', "1 unset 3", env={"ONE": "1", "TWO": "2"}
    ),
    "export-all-and-more": Script(
        'echo "$ONE $NEW"', "1 3", env={"ONE": "1"}, options=("--export=ALL,NEW=3",)
    ),
    "sh": Script('#!/bin/sh\necho "${BASH_VERSION:-no bash} $1"', "no bash one", arguments=("one",)),
    "python": Script(
        """
        #!/usr/bin/env python3
        #SBATCH -c 2
        import os, sys
        print(os.environ["SLURM_CPUS_PER_TASK"], sys.argv[1:])
        sys.exit(4)""",
        "2 ['one']",
        arguments=("one",),
    ),
    "bash-l": Script("#!/bin/bash -l\nshopt login_shell; echo $PATH", "on\n"),
    "bash-e": Script("#!/bin/bash -e\necho before; false; echo after", "before"),
    "env-with-options": Script("#!/usr/bin/env -S bash -e\necho before; false; echo after", "before"),
    "bash-options": Script("echo $- $SHELLOPTS", "hB"),
    "exported-options": Script("echo $SHELLOPTS", "pipefail", prelude="set -o pipefail; export SHELLOPTS"),
    "no-shell-at-all": Script("#!/bin/cat\nonly text", "only text"),
}

STEPS = {
    "two-nodes": Script("#SBATCH -N 2 -n 4\nsrun printenv SLURM_PROCID | sort", "0\n1\n2\n3"),
    "step-numbers": Script("srun printenv SLURM_STEP_ID; srun printenv SLURM_STEP_ID", "0\n1"),
    "steps-side-by-side": Script(
        '#SBATCH -n 2 -N 1\nfor n in 1 2; do srun --exact -n 1 sh -c "echo $n >part$n" & done; wait; cat part?',
        "1\n2",
    ),
    "failing-step": Script("srun sh -c 'exit 6' 2>/dev/null; echo \"srun $?\"; exit 6", "srun 6"),
    "step-output": Script("srun -o step.out echo new; cat step.out", "new", files={"step.out": "old\n"}),
    "step-input": Script("echo piped | srun cat", "piped"),
    "gpus": Script("#SBATCH --gres=gpu:2\nsrun printenv SLURM_GPUS_ON_NODE", "2"),
}

_SHOW = "squeue -h -j $SLURM_JOB_ID -o '%l|%C|%k'"
DIRECTIVES = {
    "quotes": Script(f"""#SBATCH --comment="it's #1" -t '7'\n{_SHOW}""", "7:00|1|it's #1"),
    "comments": Script(f"# about\n\n#SBATCH -t 7 # -c 2\n##SBATCH -c 3\n# SBATCH -c 4\n{_SHOW}", "7:00|1|"),
    "indented": Script(f"#SBATCH -t 7\n  #SBATCH -c 2\n{_SHOW}", "7:00|1|"),
    "after-a-command": Script(f"#SBATCH -t 7\ntrue\n#SBATCH -c 2\n{_SHOW}", "7:00|1|"),
    "the-last-wins": Script(f"#SBATCH -t 7\n#SBATCH --time 8\n{_SHOW}", "8:00|1|"),
    "short-forms": Script(f"#SBATCH -t7 --cpus-per-t=2\n{_SHOW}", "7:00|2|"),
    "options-win": Script(f"#SBATCH -t 7 -c 2\n{_SHOW}", "9:00|2|", options=("-t", "9")),
    "wait": Script(f"#SBATCH -W -t 7\n{_SHOW}", "7:00|1|"),
    "pbs": Script(
        f"#PBS -N unit\n#PBS -l walltime=00:07:00\n#PBS -o pbs.out\necho $SLURM_JOB_NAME; {_SHOW}",
        "unit\n7:00|1|",
        logs=("pbs.out",),
    ),
    "bsub": Script(f"#BSUB -J unit\n#BSUB -n 2\n#BSUB -W 7\necho $SLURM_JOB_NAME; {_SHOW}", "unit\n7:00|2|"),
    "ignore-pbs": Script(f"#SBATCH --ignore-pbs -t 7\n#PBS -l walltime=00:09:00\n{_SHOW}", "7:00|1|"),
}

TOPICS = {
    "signals": SIGNALS,
    "processes": PROCESSES,
    "names": NAMES,
    "files": FILES,
    "environment": ENVIRONMENT,
    "steps": STEPS,
    "directives": DIRECTIVES,
}
