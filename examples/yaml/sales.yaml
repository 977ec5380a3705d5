# yaml-language-server: $schema=../../storm/flux/topology.schema.json
#
# Sums a CSV of sales by store and day, and writes a CSV. From the repository's root:
#
#   runner run examples/yaml/sales.yaml --property output=out
name: sales

spouts:
  - id: sales
    className: freshet.FileSpout
    properties:
      path: ${input:-examples/yaml/sales.csv}
      format:
        type: csv
        columns: {time: time, store: string, units: int, price: float}
      eventTime: time

bolts:
  - id: daily
    className: freshet.Aggregate
    properties:
      window: {daily: UTC}
      fields:
        orders: count()
        revenue: sum(units * price)

  - id: report
    className: freshet.FileSink
    properties:
      path: ${output:-out}
      format: csv

streams:
  - {from: sales, to: daily, grouping: {type: FIELDS, args: [store]}}
  - {from: daily, to: report}
