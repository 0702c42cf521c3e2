"""The step summary: what broke, whose fault it was, what to do next, and the evidence for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..evidence.cause import SLURM_LOG, Cause, with_short_paths
from ..evidence.read import Findings
from ..model.hostlist import in_brief
from ..model.result import AttemptResult, Result
from ..model.verdict import Party, Verdict
from ..util.clock import format_duration
from ..util.text import one_line, shorten
from . import hang
from . import markdown as md
from .console import Terminal

ROOM = 400_000
"""Bytes for this summary. The job's own gets as many, and GitHub drops a step's whole over 1 MiB."""
_MOST_ROWS = 10
_LONGEST_CAUSE = 200

_MARKS = {Party.NOBODY: "✅", Party.CODE: "❌", Party.PERSON: "⏹️", Party.CLUSTER: "⚠️"}


def render(name: str, result: Result, findings: Findings, where: str) -> str:
    meaning, sign = result["verdict"].meaning, mark(result["verdict"])
    attempts, passed = result["attempts"], result["verdict"] is Verdict.SUCCESS
    if passed and len(attempts) == 1 and not findings.tests.failed and not findings.flaky:
        line = f"{sign} **{md.text(name)}** passed: {md.text(brief(attempts[0]))} {findings.tests.counts()}"
        line = f"{line.strip()} {used(attempts[0])} {md.text(saved_waiting(attempts))}"
        return "\n\n".join([line.strip(), *map(md.text, findings.notes[:_MOST_ROWS])]) + "\n"
    is_failure = result["verdict"] is Verdict.FAILURE
    has_cause = is_failure or hang.headline(findings.hang)
    parts = [
        f"### {sign} {md.text(name)}: {md.text(cause(result, findings)) if has_cause else meaning.headline}"
    ]
    if not passed:
        parts.append(f"**{result['verdict']}:** {md.text(result['reason'])}")
        if not (is_failure and named_cause(findings)) and not findings.hang.groups:
            parts.append(f"**Next:** {meaning.next_step}")
    parts += [*hang.parts(findings.hang), *_tests(findings)]
    if _has_telling_excerpt(result, findings):
        parts += [md.text(f"{source_of(findings.cause)}:"), md.block(findings.cause.excerpt)]
    if attempts:
        time_taken = f"{used(attempts[-1])} {md.text(saved_waiting(attempts))}".strip()
        parts += filter(None, [_attempts(attempts[-100:], result["reason"]), time_taken])
    if findings.notes:
        parts.append(bullets(findings.notes))
    if findings.by_hand:
        blocks = "\n\n".join(map(md.block, findings.by_hand.split("\n\n")))
        parts.append(md.details("Meet this failure again by hand", blocks, is_open=False))
    room = ROOM - sum(len(part.encode()) for part in parts) - 2000
    parts += _tails(findings.tails, room, opened=0 if is_failure and named_cause(findings) else 3)
    return "\n\n".join([*parts, md.text(where)]).strip() + "\n"


def mark(verdict: Verdict) -> str:
    return _MARKS[verdict.meaning.party]


def cause(result: Result, findings: Findings) -> str:
    """What broke, as one line of plain text: "1 of 12 tests failed: ring, rank 1 got 6"."""
    reason = one_line(result["reason"])
    if result["verdict"] is not Verdict.FAILURE:
        return shorten(hang.headline(findings.hang) or reason, _LONGEST_CAUSE)
    lines = reversed(findings.tails.get(SLURM_LOG, "").split("\n"))  # Open MPI ends with a row of dashes
    last_line = one_line(next((line for line in lines if any(map(str.isalnum, line))), ""))
    unnamed = f"{reason} Its last line: {last_line}" if last_line else reason
    if findings.cause.is_guess:  # the reason follows the heading anyway, and would leave the line no room
        unnamed = f"The log's most telling line: {one_line(findings.cause.message)}"
    return named_cause(findings) or shorten(unnamed, _LONGEST_CAUSE)


def named_cause(findings: Findings) -> str:
    """The first failing test, or else the first error. Empty if the evidence shows neither."""
    tests, said = findings.tests, "" if findings.cause.is_guess else findings.cause.message
    if tests.failed:
        name, why = next(iter(tests.failed.items()))
        count = f"{tests.failures:,} of {tests.total:,} test{'s' * (tests.total != 1)} failed"
        said = f"{count}: {name}, {with_short_paths(shorten(why, 4000))}" if why else f"{count}: {name}"
    return shorten(one_line(said), _LONGEST_CAUSE)


def _has_telling_excerpt(result: Result, findings: Findings) -> bool:
    """The last lines of a job that was ended are only its launcher's farewell."""
    if findings.cause.log_line:
        return bool(findings.cause.excerpt)
    is_ended = result["verdict"] is not Verdict.FAILURE and (findings.cause.is_guess or findings.hang.groups)
    return bool(findings.cause.excerpt) and not (findings.tests.failed or is_ended)


def source_of(error: Cause) -> str:
    if error.log_line:
        return f"The first error, at line {error.log_line:,} of {error.log}"
    return f"Near the end of {error.log}"


def is_in_a_tail(findings: Findings) -> bool:
    return findings.cause.excerpt in findings.tails.get(findings.cause.log, "")


def brief(attempt: AttemptResult) -> str:
    ran, queued = format_duration(attempt["run_seconds"]), format_duration(attempt["queue_seconds"])
    return f"job {attempt['job_id']} ran for {ran} on {where_it_ran(attempt)}, after {queued} in the queue."


def where_it_ran(attempt: AttemptResult) -> str:
    return in_brief(attempt["nodes"]) + (f" (profile {attempt['profile']})" if "profile" in attempt else "")


def used(attempt: AttemptResult) -> str:
    """Such as "It used 3m of 1h, 1.2 GB of 16 GB, and 3.1 of 8 CPUs." Empty if nothing is known."""
    usage, run_seconds, parts = attempt.get("usage", {}), attempt["run_seconds"], []
    if limit := usage.get("time_limit_seconds"):
        parts.append(f"{format_duration(run_seconds)} of {format_duration(limit)}")
    if peak := usage.get("peak_memory_bytes"):
        asked = usage.get("memory_bytes")
        parts.append(f"{format_bytes(peak)} of {format_bytes(asked) if asked else 'memory'}")
    if "cpu_seconds" in usage and usage.get("cpus") and run_seconds >= 1:
        parts.append(f"{usage['cpu_seconds'] / run_seconds:.1f} of {usage['cpus']} CPUs")
    where = " on its first node" if len(attempt["nodes"]) > 1 and len(parts) > bool(limit) else ""
    return f"It used {', '.join(parts)}{where}." if parts else ""


def saved_waiting(attempts: Sequence[AttemptResult]) -> str:
    """What keep-place and fit-time have done for these attempts."""
    kept = max((each.get("waited_before_seconds", 0) for each in attempts), default=0)
    took_over = f"It took over a place in the queue that had already waited {format_duration(kept)}."
    fit = next((each["fit"] for each in reversed(attempts) if "fit" in each), "")
    return f"{took_over} {fit}".strip() if kept else fit


def format_bytes(count: float) -> str:
    """In Slurm's units, where 1 GB is 1,024 MB."""
    return f"{count / 2**30:.1f} GB" if count >= 2**30 else f"{count / 2**20:.0f} MB"


def _attempts(attempts: Sequence[AttemptResult], final_reason: str) -> str:
    rows = [["attempt", "job", "nodes", "queued", "ran", "verdict"]]
    for each in attempts:
        times = [format_duration(each["queue_seconds"]), format_duration(each["run_seconds"])]
        is_said_above = each is attempts[-1] and each["reason"] in final_reason
        why = "" if is_said_above else f": {shorten(each['reason'], 200)}"
        nodes = where_it_ran(each).strip()
        rows.append([str(each["number"]), each["job_id"], nodes, *times, each["verdict"] + why])
    return md.table(rows)


def _tests(findings: Findings) -> list[str]:
    parts = [findings.tests.counts()] if findings.tests.total else []
    if findings.tests.failed:
        failed = [f"{name}: {why}" if why else name for name, why in findings.tests.failed.items()]
        parts.append(bullets(failed))
    if findings.flaky:
        parts += ["**Flaky, as they failed and then passed:**", bullets(findings.flaky)]
    return parts


def tests_in_brief(findings: Findings) -> str:
    """For a job that has passed."""
    flaky = f"Flaky: {shorten(', '.join(findings.flaky), 120)}." if findings.flaky else ""
    return f"{findings.tests.counts()} {flaky}".strip()


def bullets(items: Sequence[str]) -> str:
    more = [f"and {len(items) - _MOST_ROWS:,} more"] if len(items) > _MOST_ROWS else []
    return "\n".join(f"- {md.text(shorten(item, 400))}" for item in [*items[:_MOST_ROWS], *more])


def _tails(tails: Mapping[str, str], room: int, opened: int) -> list[str]:
    parts: list[str] = []
    for shown, (title, tail) in enumerate(tails.items()):
        part = md.details(f"The end of {title}", md.block(tail), is_open=shown < opened)
        room -= len(part.encode())
        if room < 0:
            return [*parts, f"The ends of {len(tails) - shown} more files are in the evidence."]
        parts.append(part)
    return parts


def tell(console: Terminal, result: Result, findings: Findings, where: str) -> None:
    """The run's last lines in the console: one for a pass, and for a failure its tails and its annotation."""
    for note in findings.notes:
        (console.warn if note in findings.warnings else console.say)(note)
    if result["verdict"] is Verdict.SUCCESS:
        console.say(f"success: {brief(result['attempts'][-1])} {tests_in_brief(findings)} {where}")
        return
    for title, tail in findings.tails.items():
        if title != SLURM_LOG:  # it has just been shown
            console.quote(f"The end of {title}:", tail)
    error = findings.cause
    if error.excerpt and not findings.tests.failed and not is_in_a_tail(findings):
        console.quote(f"{source_of(error)}:", error.excerpt)
    for gap in findings.hang.gaps:
        console.say(gap)
    if findings.hang.groups:
        console.quote("The stacks:", hang.stacks(findings.hang))
    if where:
        console.say(f"{findings.tests.counts()} {where}")
    named = named_cause(findings)
    if named and result["verdict"] is Verdict.FAILURE:
        file, line = (error.test_file, error.test_line) if findings.tests.failed else (error.file, error.line)
        console.error(result["verdict"], f"{named.rstrip('.')}. {result['reason']}", file, line)
    elif findings.cause.is_guess and result["verdict"] is Verdict.FAILURE:
        console.error(result["verdict"], f"{result['reason']} {cause(result, findings)}")
    else:
        stood = hang.headline(findings.hang)
        said = f"{result['reason']} {stood and f'The {stood}. '}{named and f'Before that: {named}'}"
        console.error(result["verdict"], said, *hang.place(findings.hang))
