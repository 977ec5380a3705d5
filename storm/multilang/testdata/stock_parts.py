"""Components on Storm's own storm.py, chosen by the first argument."""

# mypy: ignore-errors
import re
import sys
from collections import Counter

import storm


class Sentences(storm.Spout):
    def initialize(self, conf, context):
        with open(sys.argv[2], encoding="utf-8") as text:
            self.lines = text.readlines()

    def nextTuple(self):
        if self.lines:
            storm.emit([self.lines.pop()], id=len(self.lines))


class Split(storm.BasicBolt):
    def process(self, tup):
        for word in re.findall(r"[^\W_]+", tup.values[0]):
            assert len(storm.emit([word.lower()])) == 1


class Count(storm.BasicBolt):
    def initialize(self, conf, context):
        self.counts = Counter()

    def process(self, tup):
        self.counts[tup.values[0]] += 1
        storm.emit([tup.values[0], self.counts[tup.values[0]]])


{"sentences": Sentences, "split": Split, "count": Count}[sys.argv[1]]().run()
