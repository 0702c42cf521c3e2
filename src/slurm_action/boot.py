"""What the launcher runs: this checkout's package, with nothing installed first."""

import os
import runpy
import sys

if __name__ == "__main__":
    # As a script, this package's folder leads the path, where its modules would hide others.
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    runpy.run_module("slurm_action")
