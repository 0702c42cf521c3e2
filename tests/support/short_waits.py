"""Runs the product with some of its waits shortened. No other test names the product's constants.

As a program: short_waits.py WAIT=SECONDS... -- ARGUMENT...
"""

import pkgutil
import sys
from pathlib import Path

CONSTANTS = {
    "filesystem_lag": ("slurm_action.slurm.client:Slurm", "lag"),
    "filesystem_patience": ("slurm_action.placement.scripts", "FILESYSTEM_PATIENCE"),
}
MAIN = "slurm_action.cli:main"


def with_short_waits(**seconds):
    """A `program` for Step.start. It stands in for the launcher, so nothing restarts a killed Python."""
    return (sys.executable, "-E", __file__, *(f"{wait}={value}" for wait, value in seconds.items()), "--")


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2] / "src")
    split = sys.argv.index("--")
    for setting in sys.argv[1:split]:
        wait, _, value = setting.partition("=")
        owner, name = pkgutil.resolve_name(CONSTANTS[wait][0]), CONSTANTS[wait][1]
        assert hasattr(owner, name), f"{owner} has no {name}: correct CONSTANTS in {__file__}"
        setattr(owner, name, int(value))
    del sys.argv[1 : split + 1]
    sys.exit(pkgutil.resolve_name(MAIN)())
