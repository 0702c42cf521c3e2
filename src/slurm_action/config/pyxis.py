"""pyxis's options for sbatch, which would start the wrapper in the image. They go to the command's srun."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..model.options import read_value
from ..model.plan import Plan
from ..slurm import request
from ..slurm.sbatch_options import OF_PYXIS
from ..util.errors import Rejected
from . import images
from .settings import Settings

_VARIABLES = {
    f"PYXIS_CONTAINER_{name.upper()}": f"container-{name}"
    for name in ("image", "name", "save", "mounts", "workdir")
}
"""pyxis reads each where its option is not given. Its other variables reach srun as they are."""


def with_container(
    plan: Plan, settings: Settings, env: Mapping[str, str], notice: Callable[[str], None]
) -> Plan:
    """Makes --container-image the plan's `container`, and takes pyxis's options out of sbatch's words."""
    asked = plan.request
    words = [word for word in (*asked.header, *asked.arguments) if _name(word) in OF_PYXIS]
    export = request.value(asked, "export", env)
    variables = [name for name in _VARIABLES if env.get(name) and request.lets_through(export, name)]
    words += [
        f"--{_VARIABLES[name]}={env[name]}" for name in variables if not values(words, _VARIABLES[name])
    ]
    if not values(words, "container-image") and not values(words, "container-name"):
        return plan  # sbatch starts no container, and hands the options on to each srun
    if _names_a_container(plan, settings, words, notice):
        container, words = (
            plan.written["container"],
            ["--container-image=", *without(words, "container-image")],
        )
    else:
        container = images.seen_from(plan.submit_dir, values(words, "container-image")[-1], plan.workdir)
    image = read_value("container", container)
    suits_pyxis = image and images.read(image, plan.submit_dir).suits_pyxis
    if plan.options.container_runtime == "apptainer" or not suits_pyxis:
        if dropped := dict.fromkeys(map(_name, without(words, "container-image"))):
            notice(f"pyxis does not run this job, which drops --{', --'.join(dropped)}.")
        words = []
    elif plan.script and not values(words, "container-workdir"):
        words.append("--container-workdir=")
    asked = asked._replace(
        arguments=without(asked.arguments, *OF_PYXIS),
        header=without(asked.header, *OF_PYXIS),
        for_pyxis=words,
        withheld=variables,
    )
    return plan._replace(written={**plan.written, "container": container}, request=asked)


def _names_a_container(
    plan: Plan, settings: Settings, words: Sequence[str], notice: Callable[[str], None]
) -> bool:
    """Whether the option `container` counts. --container-image beats only that of the config's defaults."""
    given = values(words, "container-image")
    if given and not any("container" in layer for layer in settings.layers[:-1]):
        return False
    if given:
        notice("--container-image gives way to container.")
    elif "container" not in plan.written:
        raise Rejected(
            "--container-name is given with no image. Add the --container-image that it is made from."
        )
    return True


def undone(plan: Plan) -> Plan:
    """For a machine with no Slurm, where pyxis's options count as little as sbatch's own."""
    given = any(values(plan.request.for_pyxis, "container-image"))
    written = {**plan.written, "container": "none"} if given else plan.written
    return plan._replace(written=written, request=plan.request._replace(for_pyxis=()))


def values(words: Sequence[str], name: str) -> list[str]:
    return [word.partition("=")[2] for word in words if _name(word) == name]


def without(words: Sequence[str], *names: str) -> list[str]:
    return [word for word in words if _name(word) not in names]


def _name(word: str) -> str:
    return word[2:].partition("=")[0]
