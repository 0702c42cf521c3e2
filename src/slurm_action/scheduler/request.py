"""What is asked of sbatch: the options from several sources, ranked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .directives import quoted
from .sbatch_options import Option

NOT_EXCLUSIVE = Option("exclusive", "false")
"""`exclusive: false`. sbatch has no word for it, so it only cancels a weaker --exclusive."""

_EMULATED = ("output", "error", "open-mode", "job-name", "requeue")
_NEEDLESS = ("parsable", "quiet", "wait")
"""The action reads the job id and waits for the job in any case."""

_VARIABLE_OF_THE_SAME_NAME = """
    account acctg-freq batch cluster-constraint consolidate-segments constraint container container-id
    container-type core-spec cpus-per-gpu delay-boot distribution error exclusive export get-user-env
    gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags ignore-pbs input
    job-name mem-bind mem-per-cpu mem-per-gpu network no-kill no-requeue open-mode output overcommit
    partition power profile qos requeue reservation signal spread-job spread-segments thread-spec
    threads-per-core tres-bind tres-per-task use-min-nodes wait wait-all-nodes wckey"""
_OTHER_VARIABLES = {  # the stronger first
    "array": ("SBATCH_ARRAY_INX",),
    "bb": ("SBATCH_BURST_BUFFER",),
    "clusters": ("SLURM_CLUSTERS", "SBATCH_CLUSTERS"),
    "cpu-freq": ("SBATCH_CPU_FREQ_REQ",),
    "hint": ("SLURM_HINT", "SBATCH_HINT"),
    "mem": ("SBATCH_MEM_PER_NODE",),
    "segment": ("SBATCH_SEGMENT_SIZE",),
    "switches": ("SBATCH_REQ_SWITCH",),
    "time": ("SBATCH_TIMELIMIT",),
}


def _variables(name: str) -> tuple[str, ...]:
    """The variables that sbatch reads for an option. Many have none, such as --exclude and --nodes."""
    if name in _VARIABLE_OF_THE_SAME_NAME.split():
        return ("SBATCH_" + name.upper().replace("-", "_"),)
    return _OTHER_VARIABLES.get(name, ())


def _site_value(name: str, env: Mapping[str, str]) -> str:
    return next((env[variable] for variable in _variables(name) if env.get(variable)), "")


def site_switches_on(name: str, env: Mapping[str, str]) -> bool:
    """To sbatch, a switch's variable is on if it is empty, yes, or a number other than 0."""
    texts = [env[variable].lower() for variable in _variables(name) if variable in env]
    return any(text in ("", "yes") or (text.isdigit() and text.strip("0")) for text in texts)


class Request(NamedTuple):
    """Slurm ranks a site's SBATCH_* variables between `arguments` and `header`, and so it must stay."""

    arguments: list[str]
    header: list[str]
    emulated: dict[str, str] = {}
    """output, error, open-mode, job-name and requeue (yes or no), which sbatch is not given."""
    above_site: Sequence[str] = ()
    """Options that are not in `arguments`, and yet beat the site's variables."""
    passed_on: Sequence[str] = ()
    """A script's #PBS, #BSUB and burst buffer lines that Slurm interprets itself."""

    def value(self, name: str, env: Mapping[str, str]) -> str:
        """What sbatch will use for an option."""
        if name in _EMULATED:
            return self.at_site(env).emulated.get(name, "")
        prefix = f"--{name}="
        site = _site_value(name, self.environment(env))
        ranked = [*self.header, *([prefix + site] if site else []), *self.arguments]
        return next((word[len(prefix) :] for word in reversed(ranked) if word.startswith(prefix)), "")

    def at_site(self, env: Mapping[str, str]) -> Request:
        """With the variables of the host that submits ranked into `emulated`."""
        site = {name: _site_value(name, env) for name in _EMULATED}
        never = "no" if site_switches_on("no-requeue", env) else ""
        site["requeue"] = "yes" if site_switches_on("requeue", env) else never
        winning = {name: value for name, value in site.items() if value and name not in self.above_site}
        return self._replace(emulated={**self.emulated, **winning})

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env` less the variables that are overruled, as SBATCH_EXCLUSIVE is by `exclusive: false`."""
        overruled = [variable for name in self.above_site for variable in _variables(name)]
        return {name: value for name, value in env.items() if name not in overruled}


Layer = Sequence[list[Option]]
"""What one source gave: its named options, and then its sbatch-args."""


def rank(above: Iterable[Layer], below: Iterable[Layer]) -> tuple[Request, list[str]]:
    """Merges layers, the strongest first: those above the site's variables, and those below.

    Also returns a notice for each thing that was dropped and might be missed.
    """
    ranking = _Ranking()
    arguments = ranking.words_of(above)
    above_site = [*ranking.emulated, *(["exclusive"] if NOT_EXCLUSIVE in ranking.kept else [])]
    header = ranking.words_of(below)
    return Request(arguments, header, ranking.emulated, above_site), ranking.notices


class _Ranking:
    def __init__(self) -> None:
        self.kept: list[Option] = []
        self.emulated: dict[str, str] = {}
        self.notices: list[str] = []

    def words_of(self, layers: Iterable[Layer]) -> list[str]:
        """The weakest first, as sbatch reads them."""
        words: list[str] = []
        for layer in layers:
            stronger = list(self.kept)
            for source in layer:
                self.emulated = {**_emulated(source), **self.emulated}
                kept = [option for option in source if self._holds(option, stronger)]
                self.kept += kept
                words[:0] = [str(option) for option in kept if option != NOT_EXCLUSIVE]
        return words

    def _holds(self, option: Option, stronger_layers: list[Option]) -> bool:
        if option.subject in (*_EMULATED, *_NEEDLESS) or any(kept.name == option.name for kept in self.kept):
            return False
        # sbatch takes --gpus with --gpus-per-node, so within one layer they were meant together.
        rivals = stronger_layers if option.subject == "gpus" else self.kept
        winner = next((kept for kept in rivals if kept.subject == option.subject), None)
        if not winner or NOT_EXCLUSIVE in (option, winner):
            return True
        self.notices.append(f"{option} gives way to {winner}.")
        return False


def _emulated(source: list[Option]) -> dict[str, str]:
    switches = {"requeue": "yes", "no-requeue": "no"}
    return {
        option.subject: switches.get(option.name, option.value or "")
        for option in source
        if option.subject in _EMULATED
    }


def header_lines(request: Request) -> list[str]:
    """What goes just under the submitted script's #! line."""
    return [*(f"#SBATCH {quoted(word)}" for word in request.header), *request.passed_on]
