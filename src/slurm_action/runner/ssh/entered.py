"""A step over SSH after `enter`. It was written for the runner, so both sides have to look like one machine.

It gets the workspace, its composite action, and what it names in RUNNER_TEMP. What it changes comes back.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

from ...config import command, settings, workflow
from ...jobdir.folder import LARGEST_GITHUB_FILE
from ...model import environment
from ...model.world import guard
from ...util import files, secrets
from ...util.errors import Rejected, Unavailable
from . import listing, orders
from .copy import Remote
from .held import StepOverSsh
from .link import LONGEST_COPY, Broken, Link
from .mirror import Mirror
from .paths import Paths
from .tree import Tree
from .wire import Answer, Order

_NOT_THE_WORKFLOWS = ("_", "slurm-action")
"""What the runner and this action keep in RUNNER_TEMP begins so."""
_SAFE_IN_ANY_TEXT = r"[\w@%+=:,./-]+"
_AFTER_A_CANCEL = 2


class EnteredStepOverSsh(StepOverSsh):
    @cached_property
    def _temp(self) -> Path:
        return Path(os.path.realpath(self._world.env.get("RUNNER_TEMP") or self._first.folder.path))

    @cached_property
    def _actions(self) -> Path:
        return Path(os.path.realpath(workflow.actions_folder(self._world.env) or self._first.folder.path))

    @cached_property
    def _named_in_temp(self) -> list[str]:
        """Other actions keep credentials there, so only what the step names travels.

        It can name it in its text, through a variable that it uses, its PATH or its working directory.
        """
        plan, env = self._plan, environment.for_job(self._world.env)
        travelling = {*plan.options.ssh_env, *plan.workflow.since_allocate}
        used = {name for name in re.findall(r"\w+", plan.work.text) if name in env and name != "PATH"}
        values = [env[name] for name in used if name in travelling or not secrets.is_secret_name(name)]
        sources = ["\n".join([plan.work.text, *values]), *plan.workflow.path, plan.submit_dir]
        temp = (str(self._temp), env.get("RUNNER_TEMP", str(self._temp)))
        said = "\n".join(source for source in sources if any(each in source for each in temp))
        for each in (str(self._workspace), *temp):
            said = said.replace(each, "")
        names = [name for name in files.names_in(self._temp) if not name.startswith(_NOT_THE_WORKFLOWS)]
        return [name for name in names if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", said)]

    @cached_property
    def _named_actions(self) -> list[str]:
        """Whole repositories, since an action in a subfolder often calls a script beside that."""
        env, named = environment.for_job(self._world.env), set[str]()
        if settings.is_in_action(self._world.env):
            env.pop("GITHUB_ACTION_PATH", None)  # it is this action's own
        said = "\n".join([self._plan.work.text, *env.values()])
        folder = workflow.actions_folder(env)
        for path in map(Path, re.findall(rf"{re.escape(folder)}/([^\s:;\"'$]+)", said) if folder else ()):
            tops = [Path(*path.parts[: count + 1]) for count in range(len(path.parts))]
            # GitHub's runner keeps OWNER/REPOSITORY/REF, marked by a file beside it. A ref may hold a slash.
            marked = [top for top in tops if (self._actions / f"{top}.completed").exists()]
            named.update(map(str, tops[:1] if env.get("ACT") else marked[:1] or tops[2:3]))
        return sorted(name for name in named if ".." not in Path(name).parts)

    def _copied_folders(self) -> Sequence[Path]:
        return [self._workspace, self._temp, self._actions]

    def _paths(self, remote: Remote) -> Paths:
        env = self._world.env
        sent = [
            *map(self._temp.joinpath, self._named_in_temp),
            *map(self._actions.joinpath, self._named_actions),
        ]
        return Paths(self._workspace, env, remote, workflow.actions_folder(env), sent)

    def _tree(self, link: Link, remote: Remote, here: Path, there: str) -> Tree:
        note = self._temp / f"slurm-action-sent-{remote.id}-{os.path.basename(there)}.json"
        return Tree(here, there, note, self.run, link)

    def _order(self, remote: Remote) -> Order:
        order, paths = super()._order(remote), self._paths(remote)
        work = order.plan["work"]
        text = paths.moved(work["text"])
        if text != work["text"] and not re.fullmatch(_SAFE_IN_ANY_TEXT, remote.home):
            raise Rejected(
                f"This step's text has a path of the runner, and {remote.home} is not safe to put there. "
                "Choose a remote-dir whose path has only letters, digits and - _ . /"
            )
        work.update(text=text, **{part: list(map(paths.moved, work[part])) for part in ("argv", "arguments")})
        is_narrowed = bool(self._plan.options.fetch)
        return order._replace(
            wants_files=is_narrowed, wants_folders=is_narrowed, removes_whole=True, tools=self._tools(paths)
        )

    def _tools(self, paths: Paths) -> dict[str, str]:
        """The step's programs that the workflow has put on the PATH, and that do not travel.

        With `setup` or `container`, the user has said where the cluster's are.
        """
        plan, tools = self._plan, {}
        if not (plan.options.setup or plan.options.container):
            for name in (plan.work.argv[0], *command.programs_in(plan.work.text)):
                found = "/" not in name and shutil.which(name, path=":".join(plan.workflow.path))
                if found and paths.moved(file := os.path.realpath(found)) == file:
                    tools[name] = file
        return tools

    def _send(self, link: Link, remote: Remote) -> None:
        super()._send(link, remote)
        remove, temp = partial(self._remove, link, remote), self._tree(link, remote, self._temp, remote.temp)
        with self._files(link, remote).tree.turn():
            known = {name.partition("/")[0] for name in temp.agreed()}
            temp.send(remove, sorted({*known, *self._named_in_temp}))
            # A repository's own folder may be a link into the runner's cache, so its entries are named.
            entries = [
                f"{top}/{name}" for top in self._named_actions for name in files.names_in(self._actions / top)
            ]
            self._tree(link, remote, self._actions, remote.actions).send(remove, entries)

    def _bring_evidence(self, link: Link, remote: Remote, timeout: float) -> None:
        """A JavaScript action may open a path that the step has put in an output or a variable."""
        super()._bring_evidence(link, remote, timeout)
        paths = self._paths(remote)
        for path in self._folder.path.glob("attempt-*/github/*"):
            if path.stat().st_size <= LARGEST_GITHUB_FILE:
                path.write_bytes(os.fsencode(paths.moved_back(os.fsdecode(path.read_bytes()))))

    def _bring_back(self, link: Link, remote: Remote, answer: Answer) -> None:
        super()._bring_back(link, remote, answer)
        self._bring_changes(link, remote, LONGEST_COPY)

    def _later_steps_need(self, answer: Answer) -> bool:
        return True

    def _cancel(self) -> None:
        """After timeout-minutes, the next step may upload this one's logs. Any later step brings the rest."""
        super()._cancel()
        if self.run.can_submit and self._answer and self._hosts.link and self._remote:
            with guard(self._console, "bring the step's files back"):
                self._bring_changes(self._hosts.link, self._remote, _AFTER_A_CANCEL)

    def _bring_changes(self, link: Link, remote: Remote, timeout: float) -> None:
        if self._plan.options.fetch:
            return
        workspace, temp = self._files(link, remote).tree, self._tree(link, remote, self._temp, remote.temp)
        file = f"{remote.package}/runner/ssh/listing.py"
        began = f"{orders.job_dir(self._plan, remote)}/plan.json"
        program = shlex.join([remote.python, "-I", "-S", file, began, workspace.there, temp.there])
        moved_back = self._paths(remote).moved_back
        with workspace.turn():
            reply = link.run_script(f"mkdir -p {shlex.quote(temp.there)}; exec {program}", timeout)
            if reply.code in (None, 255):
                raise Broken(reply.err[-300:] or "no answer in time")
            if reply.code:
                raise Unavailable(f"Cannot list the step's files on {link.host}: {reply.err[-300:]}")
            in_workspace, in_temp = listing.read(reply.out)
            in_temp = {
                name: each for name, each in in_temp.items() if not name.startswith(_NOT_THE_WORKFLOWS)
            }
            Mirror(workspace, remote, in_workspace, moved_back).bring(timeout)
            Mirror(temp, remote, in_temp, moved_back).bring(timeout)
