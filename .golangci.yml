version: "2"
run:
  build-tags: [agents, compat, standin, suites]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
    rules:
      # The tests keep functions in tables, whose type sets the result.
      - {linters: [unparam], path: _test\.go, text: 'result 0 \(error\) is always nil'}
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [sbx]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
