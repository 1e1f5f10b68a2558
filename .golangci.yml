version: "2"

run:
  build-tags: [buckets, hadoop, jars]

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, importas, lll, misspell, noctx, nolintlint, revive, unconvert]
  settings:
    gocritic:
      # These two find work that hides in the first clause of an if.
      enabled-checks: [initClause, sloppyReassign]
    # Variables are named conf and spec.
    importas:
      no-unaliased: true
      alias:
        - {pkg: github.com/treadle-ml/treadle/internal/hadoop/conf, alias: hadoopconf}
        - {pkg: github.com/treadle-ml/treadle/internal/job/spec, alias: jobspec}
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way.
    depguard:
      rules:
        only-cmd-runs-masters-and-runners:
          files: ["!**/cmd/**", "!**/am/**", "!**/container/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/am
            - pkg: github.com/treadle-ml/treadle/container
        masters-and-runners-meet-in-control:
          files: ["**/container/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/am
        the-feed-knows-no-cluster:
          files: ["**/feed/**", "**/tfrecord/**", "**/internal/shard/split/**", "**/internal/storage/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/job/control
            - pkg: github.com/treadle-ml/treadle/internal/job/spec
            - pkg: github.com/treadle-ml/treadle/internal/client/staging
            - pkg: github.com/treadle-ml/treadle/internal/hadoop/yarn
        wire-types-stay-with-their-clients:
          files: ["!**/internal/hadoop/rpc/**", "!**/internal/hadoop/hdfs/datanode/**", "!**/internal/hadoop/hdfs/namenode/**", "!**/internal/hadoop/yarn/**", "!$test"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/hadoop/rpc
        decoders-know-no-files:
          files: ["**/internal/data/batch/**", "**/internal/data/format/csv/**", "**/internal/data/format/example/**"]
          deny:
            - pkg: os
            - pkg: golang.org/x/sys
            - pkg: github.com/treadle-ml/treadle/feed
            - pkg: github.com/treadle-ml/treadle/internal/storage
        hot-loops-stand-alone:
          files: ["**/internal/data/kernel/**", "**/internal/data/codec/inflate/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle
        the-state-machine-does-no-io:
          files: ["**/am/internal/job/**", "!$test"]
          deny:
            - pkg: context
            - pkg: math/rand
            - pkg: net
            - pkg: os
            - pkg: sync
  exclusions:
    generated: strict
    rules:
      # An expected message stays in one piece, so that a search finds it.
      - linters: [lll]
        path: _test\.go
      # It reads no assembly, which is what uses the tables.
      - linters: [unused]
        path: internal/data/kernel/.*_amd64\.go
