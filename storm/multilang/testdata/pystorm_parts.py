"""Components on pystorm, chosen by the first argument."""

# mypy: ignore-errors
import sys
from collections import Counter

from pystorm import BatchingBolt, Bolt


class Batches(BatchingBolt):
    def process_batch(self, key, tups):
        for word, count in Counter(t.values.text for t in tups).items():
            self.emit([word, count])


class Echo(Bolt):
    def process(self, tup):
        if tup.values[0] == "poison":
            raise ValueError("cannot stomach it")
        self.emit(list(tup.values))


{"batches": Batches, "echo": Echo}[sys.argv[1]]().run()
