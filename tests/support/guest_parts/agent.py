"""Runs in the guest. Each line on the serial port is a command, and is answered with a line."""

import json
import os
import subprocess
import tty

port = os.open("/dev/ttyS0", os.O_RDWR | os.O_NOCTTY)
tty.setraw(port)
with open(port) as commands, open(port, "w", closefd=False) as answers:
    print("null", file=answers, flush=True)
    for line in commands:
        print(
            json.dumps(subprocess.getstatusoutput(f"set -e\n{json.loads(line)}")),
            file=answers,
            flush=True,
        )
