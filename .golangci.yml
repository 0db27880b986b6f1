version: "2"

run:
  tests: true
  build-tags: [e2e, install, kine, mixed]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, revive, unconvert]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Test helpers read and close the body, and hand back the response for its status and headers.
      - path: _test\.go$
        linters: [bodyclose]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
    depguard:
      rules:
        # The layers, from the bottom. Go itself keeps everybody out of cmd/internal, and out of a backend.
        core:
          list-mode: lax
          files: ["${config-path}/{internal/core,versioner}/**", "!$test"]
          allow:
            - github.com/rvobserver/rvobserver/internal/core
            - github.com/rvobserver/rvobserver/versioner
          deny:
            - {pkg: github.com/rvobserver/rvobserver/, desc: imports point down the layers}
        backends:
          list-mode: lax
          files: ["${config-path}/observer/{etcd,apiserver,internal}/**", "!$test"]
          allow:
            - github.com/rvobserver/rvobserver/internal/core
            - github.com/rvobserver/rvobserver/versioner
            - github.com/rvobserver/rvobserver/observer/internal
            - github.com/rvobserver/rvobserver/observer/etcd/internal
            - github.com/rvobserver/rvobserver/observer/apiserver/internal
          deny:
            - {pkg: github.com/rvobserver/rvobserver/, desc: a backend knows only the contract}
        observer:
          list-mode: lax
          files: ["${config-path}/observer/*.go", "!$test"]
          allow:
            - github.com/rvobserver/rvobserver/internal/core
            - github.com/rvobserver/rvobserver/versioner
            - github.com/rvobserver/rvobserver/observer/internal/compare
          deny:
            - {pkg: github.com/rvobserver/rvobserver/, desc: imports point down the layers}
        above-observer:
          list-mode: lax
          files: ["${config-path}/internal/{input,health,locking}/**", "!$test"]
          allow:
            - github.com/rvobserver/rvobserver/internal/core
            - github.com/rvobserver/rvobserver/versioner
            - github.com/rvobserver/rvobserver/observer$
          deny:
            - {pkg: github.com/rvobserver/rvobserver/, desc: imports point down the layers}
        libraries:
          list-mode: lax
          files: ["$all", "!$test", "!${config-path}/{test,cmd/internal/demo,internal/sandbox,etcdclient}/**"]
          deny:
            - {pkg: github.com/rvobserver/rvobserver/pipeline, desc: it is for other programs}
            - {pkg: github.com/rvobserver/rvobserver/etcdclient, desc: it is for other programs}
            - {pkg: go.etcd.io/etcd/client/v3, desc: it reconnects without a word}
        sandbox:
          list-mode: lax
          files:
            - "${config-path}/internal/sandbox/**"
            - "!$test"
          allow:
            - github.com/rvobserver/rvobserver/internal/sandbox
          deny:
            - pkg: github.com/rvobserver/rvobserver/
              desc: the sandbox does not depend on the code that it tests
        judge:
          list-mode: lax
          files:
            - "${config-path}/test/campaign/judge/**"
          allow:
            - github.com/rvobserver/rvobserver/test/campaign/judge
          deny:
            - pkg: github.com/rvobserver/rvobserver/
              desc: the judge shares no code with what it judges

        # What each part may link.
        prometheus:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{metrics,test}/**"
          deny:
            - pkg: github.com/prometheus/client_golang
              desc: instruments live in metrics/
        etcd-server:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{internal/sandbox,cmd/internal/demo,cmd/rvdemo,test,hack}/**"
          deny:
            - pkg: go.etcd.io/etcd/server
              desc: only tests and the demo link an etcd server
            - pkg: go.etcd.io/etcd/etcdutl
              desc: only tests and the demo link an etcd server
            - pkg: github.com/rvobserver/rvobserver/internal/sandbox
              desc: only tests and the demo link an etcd server
            - pkg: github.com/rvobserver/rvobserver/cmd/internal/demo
              desc: only tests and the demo link an etcd server
            - pkg: github.com/rvobserver/rvobserver/test
              desc: only tests and the demo link an etcd server
        no-etcd:
          list-mode: lax
          files:
            - "${config-path}/observer/*.go"
            - "${config-path}/{internal/core,observer/internal,client}/**"
            - "!$test"
          deny:
            - pkg: go.etcd.io/
              desc: the core, the feed and the client link no etcd code
            - pkg: github.com/rvobserver/rvobserver/observer/etcd
              desc: the core, the feed and the client link no etcd code
