# yaml-language-server: $schema=../../storm/flux/topology.schema.json
#
# Word count in plain Flux, with the Python components in resources/. It logs each word's count so far, until it is stopped.
#
#   pip install -r examples/yaml/resources/requirements.txt
#   runner run examples/yaml/wordcount.yaml --property input=$PWD/LICENSE
name: wordcount-yaml

config:
  topology.max.spout.pending: 1000

spouts:
  - id: sentences
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs:
      - [python3, sentences.py, "${input}"]
      - [sentence]

bolts:
  - id: split
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs:
      - [python3, split.py]
      - [word]
    parallelism: 2

  - id: count
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs:
      - [python3, count.py]
      - [word, count]
    parallelism: 2

  - id: log
    className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt

streams:
  - {from: sentences, to: split, grouping: {type: SHUFFLE}}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word]}}
  - {from: count, to: log, grouping: {type: SHUFFLE}}
