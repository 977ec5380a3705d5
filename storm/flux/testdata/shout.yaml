spouts:
  - {id: words, className: freshet.Generator, properties: {fields: [word], rows: [[hello]]}}
bolts:
  - {id: shout, className: com.example.Shout, properties: {suffix: "!"}}
  - {id: print, className: freshet.ConsoleSink}
streams:
  - {from: words, to: shout}
  - {from: shout, to: print}
