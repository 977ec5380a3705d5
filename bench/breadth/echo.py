"""A multilang bolt that emits each tuple as it came. It needs no library."""

import json
import os
import sys


def send(message: dict[str, object]) -> None:
    print(json.dumps(message), "end", sep="\n")


for line in sys.stdin:
    if not line.startswith("{"):
        continue
    message = json.loads(line)
    if "pidDir" in message:
        send({"pid": os.getpid()})
    elif message["stream"] == "__heartbeat":
        send({"command": "sync"})
    else:
        send({"command": "emit", "tuple": message["tuple"], "anchors": [message["id"]], "need_task_ids": False})
        send({"command": "ack", "id": message["id"]})
        continue
    sys.stdout.flush()
