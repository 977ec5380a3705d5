// Components on Storm's own storm.js, chosen by the first argument.
const fs = require("fs");
const storm = require("storm");

class Sentences extends storm.Spout {
  lines = fs.readFileSync(process.argv[3], "utf8").split("\n");
  activate(done) { done(); }
  deactivate(done) { done(); }
  ack(id, done) { done(); }
  fail(id, done) { done(); }
  nextTuple(done) {
    if (this.lines.length === 0) return done();
    this.emit({ tuple: [this.lines.pop()], id: this.lines.length }, done);
  }
}

class Split extends storm.BasicBolt {
  process(tup, done) {
    for (const word of tup.values[0].match(/[\p{L}\p{Nd}]+/gu) ?? []) {
      this.emit({ tuple: [word.toLowerCase()], anchorTupleId: tup.id }, () => {});
    }
    done();
  }
}

class Count extends storm.BasicBolt {
  counts = new Map();
  process(tup, done) {
    const [word] = tup.values;
    this.counts.set(word, (this.counts.get(word) ?? 0) + 1);
    this.emit({ tuple: [word, this.counts.get(word)], anchorTupleId: tup.id }, () => done());
  }
}

new { sentences: Sentences, split: Split, count: Count }[process.argv[2]]().run();
