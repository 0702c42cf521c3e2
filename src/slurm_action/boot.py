"""What the launcher runs: this checkout's package, with nothing installed first."""

import gc
import os
import sys

if __name__ == "__main__":
    # As a script, this package's folder leads the path, where its modules would hide others.
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

    gc.disable()  # loading makes no garbage, and looking for some would take a twentieth of the start
    from slurm_action import cli

    gc.freeze()
    gc.enable()
    sys.exit(cli.main())
