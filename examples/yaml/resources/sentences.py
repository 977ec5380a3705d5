"""A spout that emits each line of a text file once, as the field `sentence`.

The file is the first argument. With several tasks, each takes its share of the lines.
"""

# mypy: disable-error-code="import-untyped,import-not-found,misc"
import sys
from pathlib import Path
from typing import Any

from pystorm import ReliableSpout


class Sentences(ReliableSpout):
    """Emits a line again if it fails, and starts from the top when restarted."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        tasks = sorted(
            int(task)
            for task, component in context["task->component"].items()
            if component == context["componentid"]
        )
        lines = Path(sys.argv[1]).read_text(encoding="utf-8-sig").splitlines()
        first = tasks.index(context["taskid"])
        self.unsent = iter(list(enumerate(lines))[first :: len(tasks)])

    def next_tuple(self) -> None:
        if line := next(self.unsent, None):
            number, sentence = line
            self.emit([sentence], tup_id=number)


if __name__ == "__main__":
    Sentences().run()
