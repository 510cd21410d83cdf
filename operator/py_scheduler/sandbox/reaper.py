"""A script that outlives its parent just long enough to clean up: when its input ends, it kills its own process group
and removes the directory that it was given. The input ends however the parent dies, SIGKILL included.
"""

import os
import shutil
import signal
import sys
import time

if __name__ == "__main__":
    sys.stdin.buffer.read()
    group = os.getpgrp()
    if os.fork() == 0:
        os.setsid()
        os.killpg(group, signal.SIGKILL)
        time.sleep(0.2)  # A dying process may still create a file.
        shutil.rmtree(sys.argv[1], ignore_errors=True)
    else:
        os.wait()
