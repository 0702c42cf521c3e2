"""The entry point: reads the command line, hands over to a subcommand, and turns errors into messages."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from ..config import settings, workflow
from ..config.settings import action_input, check_inputs
from ..config.steps import ALLOCATES
from ..github.console import Terminal
from ..github.reporter import Reporter
from ..jobdir import job_dirs, steps
from ..model.result import result_of
from ..model.verdict import Judgement, Verdict, judgement
from ..util import dependencies, process, signals
from ..util.clock import Clock
from ..util.errors import WITH_A_VERDICT, Detached, Interrupted, Rejected, Unavailable
from ..util.redact import Redactor
from . import allocations, arguments, fork_guard, session, subcommands
from .arguments import Arguments
from .serve import serve
from .wiring import Wiring


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if sys.getfilesystemencoding() != "utf-8":
        _start_again_in_utf8(words)
    env = process.own_environment()
    if words == ["serve"]:
        return serve(env)
    terminal = Terminal(env)
    if arguments.asks_for_help(words):
        terminal.result(arguments.help_text(words))
        return 0 if words else Verdict.REJECTED.meaning.exit_code
    if words == ["--version"]:
        terminal.result(f"slurm-action {__version__}")
        return 0
    world = Wiring(env, terminal, Redactor(env), Clock(), workflow.of_the_machine(env))
    dependencies.say = terminal.say
    code = _handled(world, Reporter(env, terminal, world.redactor, world.clock), words)
    session.tell_launcher(env, f"exit {code}")
    if code and env.get("ACT"):
        world.clock.sleep(0.5)  # act can lose a failing step's last lines
    session.spare_launcher_the_wait(env)
    return code


def shell() -> int:
    """The command slurm-shell."""
    return main(["shell", *sys.argv[1:]])


def _start_again_in_utf8(words: Sequence[str]) -> None:
    """GitHub's files, ours and the logs are UTF-8 whatever the locale. The job keeps its locale."""
    options = ["-X", "utf8", *["-E"] * sys.flags.ignore_environment]
    os.execv(
        sys.executable, [sys.executable, *options, str(Path(__file__).parent.with_name("boot.py")), *words]
    )


def _handled(world: Wiring, reporter: Reporter, words: list[str]) -> int:
    parsed = None
    try:
        signals.arm()
        if words == ["action"]:
            words = list(action_input("command", world.env))
            parsed = arguments.scan(words)[0]
            check_inputs(world.env)
        parsed, problem = arguments.scan(words)
        if parsed.command in ALLOCATES:
            reporter.keep_stdout_clear()
        if problem:
            raise problem
        try:
            return dispatch(world, reporter, parsed)
        except Interrupted:
            if "resume" not in parsed.flags:
                raise
            return session.cancel_while_resuming(world, reporter, parsed.operands[0])
    except Detached:
        world.console.say("Another process has taken this run over.")
        return Verdict.INFRASTRUCTURE.meaning.exit_code
    except WITH_A_VERDICT as error:
        signals.disarm()
        final = judgement(Verdict(error.verdict), world.redactor.text(str(error)))
        if parsed and parsed.command in ("run", "shell", *ALLOCATES) and "dry-run" not in parsed.flags:
            job_dir = {**settings.given(world.env), **parsed.options}.get("job-dir", "")
            if parsed.command == "enter":
                with contextlib.suppress(Rejected, Unavailable, OSError):
                    fork_guard.after_a_rejected_enter(world, reporter, job_dir)
            _leave_result(reporter, job_dir, final)
            if parsed.command not in ALLOCATES and not reporter.folder:
                steps.add_unstarted(settings.allocation_in(parsed.options, world.env), result_of(final))
        return reporter.end(result_of(final), with_evidence=reporter.folder is not None)


def dispatch(world: Wiring, reporter: Reporter, parsed: Arguments) -> int:
    if parsed.command == "attach":
        return session.attach(world, reporter, parsed.operands[0], resume="resume" in parsed.flags)
    if parsed.command == "cancel":
        return session.cancel(world, parsed.operands[0])
    if parsed.command == "release":
        return allocations.release(world, reporter, parsed)
    allocation = settings.allocation_in(parsed.options, world.env)
    is_step = parsed.command == "shell" or (parsed.command == "run" and bool(allocation))
    fork_guard.check(world, parsed, allocation if is_step else "")
    if is_step:
        return allocations.run_step(world, reporter, parsed)
    if parsed.command in ALLOCATES:
        return allocations.allocate(world, reporter, parsed)
    loaded = settings.load(parsed.options, world.env)
    if parsed.command == "run" and "dry-run" not in parsed.flags:
        plan = world.finish_plan(world.plan(loaded, parsed.argv, world.console.notice))
        return session.start_and_tidy(world, session.new_job(world, plan), reporter)
    return subcommands.main(world, reporter, parsed, loaded)


def _leave_result(reporter: Reporter, job_dir: str, final: Judgement) -> None:
    """So that a script that reads JOB_DIR/result.json never finds nothing, or an earlier run's."""
    with contextlib.suppress(Rejected, Unavailable, OSError):
        if reporter.folder:
            reporter.folder.finish(result_of(final))
        elif job_dir.strip():
            folder, owner = job_dirs.create(Path(job_dir.strip()), None)
            folder.finish(result_of(final))
            owner.release()
