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
    # Variables are named conf, spec and manifest.
    importas:
      no-unaliased: true
      alias:
        - {pkg: github.com/treadle-ml/treadle/internal/hadoop/conf, alias: hadoopconf}
        - {pkg: github.com/treadle-ml/treadle/internal/job/spec, alias: jobspec}
        - {pkg: github.com/treadle-ml/treadle/internal/job/manifest, alias: jobmanifest}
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
        only-runners-and-commands-host-a-feed:
          files: ["!**/cmd/**", "!**/container/**", "!**/feed/**", "!**/client/bench/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/feed
        a-running-job-needs-no-client:
          files: ["**/am/**", "**/container/**", "**/internal/job/**", "**/diagnose/probe/**", "**/diagnose/sweep/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/client
        reports-need-no-client:
          files: ["**/advice/report/**", "**/advice/profile/**", "**/advice/qualify/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/client
        the-feed-knows-no-cluster:
          files: ["**/feed/**", "**/tfrecord/**", "**/internal/data/**", "**/internal/shard/**", "**/internal/storage/**", "!**/shard/remote/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/advice
            - pkg: github.com/treadle-ml/treadle/internal/client
            - pkg: github.com/treadle-ml/treadle/internal/job
            - pkg: github.com/treadle-ml/treadle/internal/hadoop/yarn
            - pkg: github.com/treadle-ml/treadle/internal/shard/remote
        storage-knows-no-rows:
          files: ["**/internal/storage/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/data
            - pkg: github.com/treadle-ml/treadle/internal/shard
        hadoop-clients-stand-alone:
          files: ["**/internal/hadoop/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/advice
            - pkg: github.com/treadle-ml/treadle/internal/client
            - pkg: github.com/treadle-ml/treadle/internal/data
            - pkg: github.com/treadle-ml/treadle/internal/job
            - pkg: github.com/treadle-ml/treadle/internal/shard
            - pkg: github.com/treadle-ml/treadle/internal/storage
        messages-need-no-storage:
          files: ["**/job/control/**", "**/job/history/*.go", "**/shard/partcount/**", "**/am/internal/job/**", "!$test"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/storage
            - pkg: github.com/treadle-ml/treadle/internal/job/history/eventlog
            - pkg: github.com/treadle-ml/treadle/internal/data/unit
            - pkg: github.com/treadle-ml/treadle/internal/shard/results
            - pkg: github.com/treadle-ml/treadle/internal/shard/core
        wire-types-stay-with-their-clients:
          files: ["!**/hadoop/rpc/**", "!**/hdfs/blockio/**", "!**/hdfs/datanode/**", "!**/hdfs/namenode/**", "!**/hadoop/yarn/**", "!$test"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/hadoop/rpc
        decoders-know-no-files:
          files: ["**/data/batch/**", "**/format/csv/**", "**/format/example/**"]
          deny:
            - pkg: os
            - pkg: golang.org/x/sys
            - pkg: github.com/treadle-ml/treadle/internal/storage
        the-csv-decoder-detects-nothing:
          files: ["**/format/csv/*.go", "!$test"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/data/format/csv/detect
        reading-is-measured-from-outside:
          files: ["**/data/metrics/**"]
          deny:
            - pkg: github.com/treadle-ml/treadle/internal/data/scan
            - pkg: github.com/treadle-ml/treadle/internal/storage
        hot-loops-stand-alone:
          files: ["**/data/kernel/**", "**/codec/inflate/**"]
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
        the-coordinators-core-does-no-io:
          files: ["**/shard/core/**", "!$test"]
          deny:
            - pkg: context
            - pkg: math/rand
            - pkg: net
            - pkg: os
            - pkg: sync
            - pkg: github.com/treadle-ml/treadle/internal/shard/ledger
            - pkg: github.com/treadle-ml/treadle/internal/storage
  exclusions:
    generated: strict
    rules:
      # An expected message stays in one piece, so that a search finds it.
      - linters: [lll]
        path: _test\.go
      # It reads no assembly, which is what uses the tables.
      - linters: [unused]
        path: internal/data/kernel/.*_amd64\.go
