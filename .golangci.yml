version: "2"

run:
  tests: true
  build-tags: [install, kine, mixed]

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
        # The layers, from the top. Each rule names who may import a layer: itself, those above it, and tests.
        demo:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/internal/demo, desc: imports point down the layers}
        cli:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/internal/cli, desc: imports point down the layers}
        config:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli,internal/config}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/internal/config, desc: imports point down the layers}
        httpapi:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli,internal/config,httpapi}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/httpapi, desc: imports point down the layers}
        client:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli,internal/config,httpapi,client}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/client, desc: imports point down the layers}
        libraries:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{test,internal/demo,internal/sandbox,etcdclient}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/pipeline, desc: it is for other programs}
            - {pkg: github.com/rvobserver/rvobserver/etcdclient, desc: it is for other programs}
            - {pkg: go.etcd.io/etcd/client/v3, desc: it reconnects without a word}
        question:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli,internal/config,httpapi,client,pipeline,etcdclient,internal/question}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/internal/question, desc: imports point down the layers}
        metrics:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli,internal/config,httpapi,client,pipeline,etcdclient,internal/question,metrics}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/metrics, desc: imports point down the layers}
        health:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli,internal/config,httpapi,client,pipeline,etcdclient,internal/question,metrics,health}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/health, desc: imports point down the layers}
        backends:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli,internal/config,httpapi,client,pipeline,etcdclient,internal/question,metrics,health,observer/etcd,observer/apiserver,observer/embedded}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/etcd, desc: imports point down the layers}
            - {pkg: github.com/rvobserver/rvobserver/observer/apiserver, desc: imports point down the layers}
            - {pkg: github.com/rvobserver/rvobserver/observer/embedded, desc: imports point down the layers}
        resource:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli,internal/config,httpapi,client,pipeline,etcdclient,internal/question,metrics,health,observer/etcd,observer/apiserver,observer/embedded,internal/resource}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/internal/resource, desc: imports point down the layers}
        feed:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/{cmd,test,internal/demo,internal/cli,internal/config,httpapi,client,pipeline,etcdclient,internal/question,metrics,health,observer/etcd,observer/apiserver,observer/embedded,internal/resource,observer/internal/compare,observer/feed}/**"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/feed, desc: imports point down the layers}

        # Inside the backends: the tier, then diff, effect, watches, catalog, replicas or membership, and wire.
        etcd-inner:
          list-mode: lax
          files:
            - "${config-path}/observer/etcd/internal/**"
            - "!$test"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/etcd$, desc: imports point down the layers}
            - {pkg: github.com/rvobserver/rvobserver/observer/apiserver, desc: imports point down the layers}
        etcd-membership:
          list-mode: lax
          files:
            - "${config-path}/observer/etcd/internal/{membership,wire}/**"
            - "!$test"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/etcd/internal/diff, desc: imports point down the layers}
        etcd-wire:
          list-mode: lax
          files:
            - "${config-path}/observer/etcd/internal/wire/**"
            - "!$test"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/etcd/internal/membership, desc: imports point down the layers}
        apiserver-inner:
          list-mode: lax
          files:
            - "${config-path}/observer/apiserver/internal/**"
            - "!$test"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/apiserver$, desc: imports point down the layers}
            - {pkg: github.com/rvobserver/rvobserver/observer/etcd, desc: imports point down the layers}
        apiserver-watches:
          list-mode: lax
          files:
            - "${config-path}/observer/apiserver/internal/{watches,catalog,replicas,wire}/**"
            - "!$test"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/apiserver/internal/diff, desc: imports point down the layers}
            - {pkg: github.com/rvobserver/rvobserver/observer/apiserver/internal/effect, desc: imports point down the layers}
        apiserver-catalog:
          list-mode: lax
          files:
            - "${config-path}/observer/apiserver/internal/{catalog,replicas,wire}/**"
            - "!$test"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/apiserver/internal/watches, desc: imports point down the layers}
        apiserver-replicas:
          list-mode: lax
          files:
            - "${config-path}/observer/apiserver/internal/{replicas,wire}/**"
            - "!$test"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/apiserver/internal/catalog, desc: imports point down the layers}
        apiserver-wire:
          list-mode: lax
          files:
            - "${config-path}/observer/apiserver/internal/wire/**"
            - "!$test"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/observer/apiserver/internal/replicas, desc: imports point down the layers}

        # Below package observer.
        rules:
          list-mode: lax
          files:
            - "${config-path}/{internal/divergence,observer/internal/condition}/**"
            - "!$test"
          allow:
            - github.com/rvobserver/rvobserver/internal/cause
            - github.com/rvobserver/rvobserver/versioner
          deny:
            - {pkg: github.com/rvobserver/rvobserver/, desc: the rules know no backend}
        cause:
          list-mode: lax
          files:
            - "${config-path}/internal/cause/**"
            - "!$test"
          allow:
            - github.com/rvobserver/rvobserver/versioner
          deny:
            - {pkg: github.com/rvobserver/rvobserver/, desc: causes know no backend}
        leaves:
          list-mode: lax
          files:
            - "${config-path}/{versioner,internal/logging,internal/count,internal/async,internal/elapsed}/**"
            - "!$test"
          deny:
            - {pkg: github.com/rvobserver/rvobserver/, desc: this package is the lowest layer}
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
            - "!${config-path}/{internal/sandbox,internal/demo,cmd/rvdemo,test,hack}/**"
          deny:
            - pkg: go.etcd.io/etcd/server
              desc: only tests and the demo link an etcd server
            - pkg: go.etcd.io/etcd/etcdutl
              desc: only tests and the demo link an etcd server
            - pkg: github.com/rvobserver/rvobserver/internal/sandbox
              desc: only tests and the demo link an etcd server
            - pkg: github.com/rvobserver/rvobserver/internal/demo
              desc: only tests and the demo link an etcd server
            - pkg: github.com/rvobserver/rvobserver/test
              desc: only tests and the demo link an etcd server
        no-etcd:
          list-mode: lax
          files:
            - "${config-path}/observer/*.go"
            - "${config-path}/{observer/feed,client}/**"
            - "!$test"
          deny:
            - pkg: go.etcd.io/
              desc: the core, the feed and the client link no etcd code
            - pkg: github.com/rvobserver/rvobserver/observer/etcd
              desc: the core, the feed and the client link no etcd code
