"""The entry point: builds the clock, console, scheduler and store, and turns errors into messages."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__, dependencies, plan, session, signals
from .clock import Clock
from .context import World
from .errors import WITH_A_VERDICT, Detached, Interrupted, Rejected
from .evidence.redact import Redactor
from .github.console import Console
from .github.step import Step
from .inputs import arguments, settings
from .inputs.action import action_input, check_inputs
from .job import environment, likeness, places
from .job.result import result_of
from .options import Options
from .scheduler import Scheduler
from .scheduler.slurm import Slurm
from .state import cluster
from .state.folders import state_dir
from .state.store import Store
from .verdict import EXIT_CODES, Judgement, judgement


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    env = environment.original()
    if words == ["serve"]:
        from .remote import server

        return server.serve(env, build_world)
    world = build_world(env, Console(env))
    if arguments.asks_for_help(words):
        world.console.result(arguments.usage())
        return 0 if words else EXIT_CODES["rejected"]
    if words == ["--version"]:
        world.console.result(f"slurm-action {__version__}")
        return 0
    code = _handled(world, words)
    session.tell_launcher(env, f"exit {code}")
    if code and env.get("ACT"):
        world.clock.sleep(0.5)  # act can lose a failing step's last lines
    return code


def build_world(env: dict[str, str], console: Console) -> World:
    clock = Clock()
    dependencies.announce_with(console.say)

    def scheduler(chosen: plan.Plan) -> Scheduler:
        if chosen.scheduler == "slurm":
            return Slurm(env, likeness.name_in_slurm(chosen))
        from .scheduler.local import Local

        return Local(env)

    def store(options: Options) -> Store:
        root = state_dir(options.state_dir, env)
        return Store(root, lambda store: options.cluster or cluster.name_of(store, env), clock, console.warn)

    return World(env, clock, console, Redactor(env), scheduler, store)


def _handled(world: World, words: list[str]) -> int:
    step, parsed = Step(world), None
    try:
        signals.arm()
        if words == ["action"]:
            check_inputs(world.env)
            words = list(action_input("command", world.env))
        parsed = arguments.parse(words)
        return _dispatch(world, step, parsed)
    except Detached:
        world.console.say("Another process has taken this run over.")
        return EXIT_CODES["infrastructure"]
    except WITH_A_VERDICT as error:
        signals.disarm()
        final = judgement(error.verdict, world.redactor.text(str(error)))
        if isinstance(error, Interrupted) and parsed and "resume" in parsed.flags:
            session.cancel(world, parsed.operands[0])  # the signal came before the run was in hand
        if words[:1] == ["run"] and "--dry-run" not in words:
            _leave_result(step, settings.job_dir_in(words, world.env), final)
        return step.end(result_of(final), with_evidence=step.folder is not None)


def _dispatch(world: World, step: Step, parsed: arguments.Arguments) -> int:
    if parsed.command == "attach":
        return session.attach(world, step, parsed.operands[0], resume="resume" in parsed.flags)
    if parsed.command == "cancel":
        return session.cancel(world, parsed.operands[0])
    loaded = settings.load(parsed.options, world.env)
    if parsed.command == "run" and "dry-run" not in parsed.flags:
        return session.start(world, step, plan.make(loaded, parsed.argv, world.env, world.console.notice))
    from . import subcommands

    return subcommands.main(world, step, parsed, loaded)


def _leave_result(step: Step, job_dir: str, final: Judgement) -> None:
    """So that a script that reads JOB_DIR/result.json never finds nothing, or an earlier run's."""
    with contextlib.suppress(Rejected, OSError):
        if step.folder:
            step.folder.finish(result_of(final))
        elif job_dir:
            folder, driver = places.occupy(Path(job_dir), None)
            folder.finish(result_of(final))
            driver.release()
