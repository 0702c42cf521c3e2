"""rsync's way to the cluster, as a program of its own: rsh.py MARKER SECONDS SSH_COMMAND...

It drops what the login prints before the marker, since rsync would take a banner for a broken protocol.
It also ends a copy when the cluster has sent nothing for SECONDS. rsync's --timeout does not: it counts
its own keep-alive messages as traffic.
"""

import os
import select
import subprocess
import sys

_AS_SSH_FAILS = 255


def main(marker: bytes, seconds: int, command: list[str]) -> int:
    os.set_blocking(sys.stdout.fileno(), True)  # rsync hands over a socket that does not block
    ssh = subprocess.Popen(command, stdout=subprocess.PIPE)
    assert ssh.stdout
    banner, has_begun = b"", False
    try:
        while select.select([ssh.stdout], [], [], seconds)[0]:
            if not (piece := os.read(ssh.stdout.fileno(), 1 << 20)):
                return ssh.wait()
            if not has_begun:
                banner, found, piece = (banner + piece).partition(marker)
                has_begun = bool(found)
            while piece:
                piece = piece[os.write(sys.stdout.fileno(), piece) :]
        print(f"The copy stalled: nothing came from the cluster for {seconds} s.", file=sys.stderr)
    except BrokenPipeError:  # rsync has failed, and says why
        pass
    finally:
        ssh.kill()
    return _AS_SSH_FAILS


if __name__ == "__main__":
    sys.exit(main(f"{sys.argv[1]}\n".encode(), int(sys.argv[2]), sys.argv[3:]))
