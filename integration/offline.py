"""`python offline.py AGENT [ARG...]` runs an agent that can reach this machine and nothing else."""

import os
import runpy
import sys
from pathlib import Path

LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1")
SWITCHES = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "NO_GCE_CHECK": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
}


def guard(event, args):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if (host.decode() if isinstance(host, bytes) else host) not in LOOPBACK:
        # Not an exception, which a framework could catch and retry.
        print(f"offline.py: the agent tried to reach {host}", file=sys.stderr, flush=True)
        os._exit(99)


os.environ.update(SWITCHES)
sys.addaudithook(guard)
del sys.argv[0]
sys.path[0] = str(Path(sys.argv[0]).parent)
runpy.run_path(sys.argv[0], run_name="__main__")
