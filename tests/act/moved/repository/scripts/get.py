"""Prints a page of the server on loopback, once the server has started."""

import sys
import time
import urllib.request

for _ in range(100):
    try:
        print(urllib.request.urlopen(f"http://127.0.0.1:8123/{sys.argv[1]}").read().decode(), end="")
        break
    except OSError:
        time.sleep(0.1)
else:
    sys.exit("the server did not answer")
