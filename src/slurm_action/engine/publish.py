"""Tells the cluster's other jobs what an attempt has shown: an outage, a bad node, a line of history."""

from __future__ import annotations

from ..cluster_state import history, quarantine
from ..cluster_state.store import Store
from ..model.console import Console
from ..model.hostlist import in_brief
from ..model.plan import Plan
from ..model.task import Attempt, Stage, Task
from ..model.verdict import Verdict
from ..util.redact import Redactor
from .gate import Gate


class Publisher:
    def __init__(
        self, plan: Plan, store: Store, gate: Gate, repository: str, console: Console, redactor: Redactor
    ) -> None:
        self._plan, self._store, self._gate, self._repository = plan, store, gate, repository
        self._console, self._redactor = console, redactor

    def publish(self, task: Task, attempt: Attempt, knows_secrets: bool) -> None:
        """A line of the log is published only by a process that can redact it."""
        found = attempt.judgement
        assert found
        if found.verdict is Verdict.OUTAGE and not found.turned_away:
            quotable = knows_secrets or not found.rule
            reason = found.reason if quotable else f"Rule {found.rule} matched a job's log."
            self._gate.report(attempt, reason, by_a_rule=bool(found.rule))
        elif found.verdict is Verdict.SUCCESS:
            self._gate.note_pass()
        if self._plan.on_cluster:
            self.quarantine_bad_nodes(task, attempt)
            name = self._redactor.text(self._plan.title)
            history.add(self._store, attempt, found, self._repository, name, self._plan.is_step)
        attempt.move_to(Stage.PUBLISHED)

    def quarantine_bad_nodes(self, task: Task, attempt: Attempt) -> None:
        """A node is quarantined only if the same job then gets further on other nodes."""
        known = {entry.node for entry in quarantine.entries(self._store)} if attempt.number > 1 else set()
        good = attempt.allocation.nodes
        for earlier in task.attempts[:-1]:
            if not (earlier.judgement and self._plan.on_cluster) or not attempt.got_past(earlier):
                continue
            if earlier.judgement.rule in attempt.rules:  # the line is printed on good nodes too
                continue
            guilty = [node for node in earlier.judgement.blamed if node not in good and node not in known]
            reason = f"{earlier.judgement.reason} The same job got further on {in_brief(good)}."
            if guilty and quarantine.add(self._store, guilty, reason, self._plan.options.quarantine_ttl):
                self._console.warn(f"Quarantined {in_brief(guilty)}, where this job had failed.")
                known.update(guilty)
