"""A bolt that splits sentences and writes how long it took: LIBRARY TUPLES FILE."""

# mypy: ignore-errors
import importlib
import sys
import time
from pathlib import Path

library = importlib.import_module(sys.argv[1])
tuples = int(sys.argv[2])
stock = sys.argv[1] == "storm"


class Split(library.BasicBolt if stock else library.Bolt):
    done = 0

    def process(self, tup):
        if self.done == 0:
            self.began = time.perf_counter()
        emit = library.emit if stock else self.emit
        for word in tup.values[0].split():
            emit([word])
        self.done += 1
        if self.done == tuples:
            Path(sys.argv[3]).write_text(str(time.perf_counter() - self.began))


Split().run()
