"""A bolt that emits each word of its tuple's first value, as the field `word`."""

# mypy: disable-error-code="import-untyped,import-not-found,misc"
import re

from pystorm import Bolt, Tuple

WORD = re.compile(r"[^\W_]+")


class Split(Bolt):
    """Words are runs of letters and digits, in lower case."""

    def process(self, tup: Tuple) -> None:
        for word in WORD.findall(tup.values[0]):
            self.emit([word.lower()])


if __name__ == "__main__":
    Split().run()
