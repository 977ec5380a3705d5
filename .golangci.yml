version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - reassign
    - rowserrcheck
    - unconvert
    - wastedassign
  settings:
    errorlint:
      # io.EOF and the like are compared unwrapped on purpose.
      comparison: false
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
