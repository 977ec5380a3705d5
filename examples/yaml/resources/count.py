"""A bolt that emits `word` and its running `count` for each word that it gets."""

# mypy: disable-error-code="import-untyped,import-not-found,misc"
from collections import Counter
from typing import Any

from pystorm import Bolt, Tuple


class Count(Bolt):
    """Counts in memory, so from zero after a restart. Group its input by word."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.counts: Counter[str] = Counter()

    def process(self, tup: Tuple) -> None:
        word = tup.values[0]
        self.counts[word] += 1
        self.emit([word, self.counts[word]])


if __name__ == "__main__":
    Count().run()
