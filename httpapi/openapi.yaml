openapi: 3.0.3
info:
  title: rvobserver
  version: v1
  description: |
    Has a write reached every etcd member and kube-apiserver replica that you may read from next?

    Act on a yes only: status 200 with `ok: true`. No response may be cached. An unknown route gets
    404 and a wrong method 405, both with a `Refusal`. Depending on how the service was started,
    callers need nothing, a token or a TLS client certificate.
security:
  - {}
  - bearer: []
  - basic: []

paths:
  /v1/observe:
    parameters:
      - name: resourceVersion
        in: query
        description: A whole number from 2 to 2^63-1 (1 too with `expect=reached`), or `latest`. Required, unless the body gives it.
        schema: {type: string}
      - name: expect
        in: query
        description: >-
          What happened at that version. The default is `write`. With `latest`, a key or name that is absent
          or being deleted is a `mismatch`, unless this is `any` or `delete`.
        schema: {$ref: "#/components/schemas/Expect"}
      - {name: key, in: query, description: The etcd key that was written. Excludes `name`., schema: {type: string}}
      - {name: resource, in: query, description: "As kubectl spells it, such as `cm` or `deployments.apps`.", schema: {type: string}}
      - {name: namespace, in: query, description: The object's namespace., schema: {type: string}}
      - {name: name, in: query, description: The object's name. Needs `resource`., schema: {type: string}}
      - {name: uid, in: query, description: The object's uid. Binds apiservers only., schema: {type: string}}
      - name: quorum
        in: query
        description: "`all`, `majority`, a number from 1 up, or one per tier as in `etcd=majority,apiserver=all`."
        schema: {type: string}
      - name: timeout
        in: query
        description: "`5s`, `500ms` or a number of seconds; above zero and at most the service's `--max-timeout`."
        schema: {type: string}
      - name: tier
        in: query
        description: Ask one tier only. The default is every configured tier.
        schema: {$ref: "#/components/schemas/TierName"}
      - {name: waitAll, in: query, description: "Hear every member out, up to the timeout.", schema: {type: boolean}}
      - name: hash
        in: query
        description: >-
          By default, `latest` without a name and `stopping` wait for the service's own comparison of the members' data.
          `false` asks for their positions alone. `true` is refused, since no caller can start a comparison.
        schema: {type: boolean}
      - name: served
        in: query
        description: >-
          By default, every replica must also act on the write: serve just what a CRD or APIService says, and enforce
          an admission policy. `false` asks only that the write is there. An explicit `true` is refused where the
          effect cannot be checked.
        schema: {type: boolean}
      - name: stopping
        in: query
        description: With `latest`, asks whether these members can be stopped now. Each is a name, hex id, URL or host:port.
        schema: {type: array, items: {type: string}}
      - $ref: "#/components/parameters/Cluster"
      - name: Prefer
        in: header
        description: With `handling=lenient`, a timeout over `--max-timeout` is cut to it instead of refused.
        schema: {type: string}
    get:
      operationId: observe
      summary: Wait until the members have a write
      responses:
        "200": {$ref: "#/components/responses/Observed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Expired"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/Timeout"}
    post:
      operationId: observeInput
      summary: The same, for the fields as JSON, the output of kubectl or etcdctl or, with `latest`, manifests
      requestBody:
        description: At most 4 MiB and 1,000 items. The content decides how it is read; Content-Type is ignored.
        content:
          application/json:
            schema:
              description: The query's fields as an object, or anything that `rvobserver check -f` reads.
              example: {resourceVersion: "42", key: /config/flag, quorum: majority}
          "*/*":
            schema: {type: string, format: binary}
      responses:
        "200": {$ref: "#/components/responses/Observed"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Expired"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/Timeout"}

  /v1/status:
    get:
      operationId: status
      summary: One cluster's members, positions and lag, and the names of all clusters
      description: With no `cluster` and none named `default`, it is the first by name. A sick cluster gets 200 too.
      parameters:
        - $ref: "#/components/parameters/Cluster"
      responses:
        "200":
          description: The status, from memory.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /:
    get:
      operationId: page
      summary: The status page
      description: The caller also needs the right to `/v1/status`. A refusal is HTML too, if Accept names that.
      responses:
        "200": {description: One HTML document with no outside assets., content: {text/html: {}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200":
          description: In the format that Accept asks for.
          content: {text/plain: {schema: {type: string}}, application/vnd.google.protobuf: {}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      responses:
        "200": {description: OpenAPI 3.0., content: {application/yaml: {}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /livez:
    get:
      operationId: livez
      summary: Whether the process serves
      security: []
      responses:
        "200": {$ref: "#/components/responses/Fine"}

  /readyz:
    get:
      operationId: readyz
      summary: Whether every member has been tried once, and no shutdown has begun
      security: []
      responses:
        "200": {$ref: "#/components/responses/Fine"}
        "503":
          description: Starting or shutting down. A sick cluster never causes this.
          content: {text/plain: {schema: {type: string, pattern: "^not ready: "}}}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: "For browsers: any user name, and the token as the password."}

  parameters:
    Cluster:
      name: cluster
      in: query
      description: A named cluster of the service's config file. The default is `default`.
      schema: {type: string}

  headers:
    NoStore: {required: true, schema: {type: string, enum: [no-store]}}

  responses:
    Fine:
      description: Yes.
      content: {text/plain: {schema: {type: string, enum: ["ok\n"]}}}
    Observed:
      description: Every tier met its quorum.
      headers: {Cache-Control: {$ref: "#/components/headers/NoStore"}}
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Report"
              - properties: {ok: {enum: [true]}, verdict: {enum: [observed]}}
              - oneOf: [{required: [resourceVersion, expect, tiers]}, {required: [items]}]
    Conflict:
      description: A member has diverged, or something else happened at that version.
      headers: {Cache-Control: {$ref: "#/components/headers/NoStore"}}
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Report"
              - properties: {ok: {enum: [false]}, verdict: {enum: [diverged, mismatch]}}
    Expired:
      description: The version is too old to show what happened there.
      headers: {Cache-Control: {$ref: "#/components/headers/NoStore"}}
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Report"
              - properties: {ok: {enum: [false]}, verdict: {enum: [expired]}}
    Unavailable:
      description: The quorum is out of reach, a tier is silent, access could not be reviewed, or the service shut down.
      headers: {Cache-Control: {$ref: "#/components/headers/NoStore"}}
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Report"
              - properties: {ok: {enum: [false]}, verdict: {enum: [unavailable]}}
    Timeout:
      description: The deadline came first. Asking again may help.
      headers: {Cache-Control: {$ref: "#/components/headers/NoStore"}}
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Report"
              - properties: {ok: {enum: [false]}, verdict: {enum: [timeout]}}
    Invalid:
      description: The question, or one of its items, cannot be asked. The message names the field and a valid form.
      headers: {Cache-Control: {$ref: "#/components/headers/NoStore"}}
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Report"
              - properties: {ok: {enum: [false]}, verdict: {enum: [invalid]}}
    Unauthenticated:
      description: No valid token or client certificate.
      content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}
    Forbidden:
      description: The caller lacks the right to this route or to what it asks about, or is a web page of another origin.
      content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}
    TooSlow:
      description: The body did not arrive in time.
      content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}
    TooLarge:
      description: The request is over a limit, which the message names. Split it.
      content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}
    TooMany:
      description: The service is at a limit, which the message names. Ask again.
      headers: {Retry-After: {required: true, schema: {type: integer, minimum: 1}}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}

  schemas:
    Version:
      description: A string, because many JSON readers round large numbers.
      type: string
      pattern: "^[1-9][0-9]{0,18}$"
    AskedVersion: {type: string, pattern: "^([1-9][0-9]{0,18}|latest)$"}
    Seconds: {type: number, minimum: 0}
    Count: {type: integer, minimum: 0}
    Time: {type: string, format: date-time}
    Expect: {type: string, enum: [write, delete, any, reached, present]}
    TierName: {type: string, enum: [etcd, apiserver]}
    Verdict: {type: string, enum: [diverged, observed, mismatch, expired, unavailable, timeout, invalid]}

    Refusal:
      type: object
      additionalProperties: false
      required: [ok, verdict, message]
      properties:
        ok: {type: boolean, enum: [false]}
        verdict: {type: string, enum: [invalid]}
        message: {type: string, minLength: 1}
        elapsedSeconds: {$ref: "#/components/schemas/Seconds"}

    Report:
      type: object
      additionalProperties: false
      required: [ok, verdict, message]
      properties:
        ok: {type: boolean, description: True for `observed` alone.}
        verdict: {$ref: "#/components/schemas/Verdict"}
        resourceVersion: {$ref: "#/components/schemas/AskedVersion"}
        expect: {$ref: "#/components/schemas/Expect"}
        key: {type: string, description: "With `resource`, `namespace` and `name`, says which item this is."}
        resource: {type: string}
        namespace: {type: string}
        name: {type: string}
        origin: {type: string, description: Where a manifest has this item.}
        elapsedSeconds: {$ref: "#/components/schemas/Seconds"}
        message: {type: string, minLength: 1, description: For people. Its wording may change.}
        warnings: {$ref: "#/components/schemas/Warnings"}
        tiers: {type: array, minItems: 1, items: {$ref: "#/components/schemas/TierReport"}}
        items:
          description: One answer for each object, key or response of the body, in order.
          type: array
          minItems: 1
          maxItems: 1000
          items: {$ref: "#/components/schemas/Report"}

    TierReport:
      type: object
      additionalProperties: false
      required: [tier, observed, required, total, members]
      properties:
        tier: {$ref: "#/components/schemas/TierName"}
        resource: {type: string}
        resourceVersion: {$ref: "#/components/schemas/Version"}
        observed: {$ref: "#/components/schemas/Count"}
        required: {type: integer, minimum: 1}
        total: {$ref: "#/components/schemas/Count"}
        sampled:
          type: boolean
          description: The replicas could not be counted or told apart, so some member is a sample of them.
        members: {type: array, items: {$ref: "#/components/schemas/MemberReport"}}

    MemberReport:
      type: object
      additionalProperties: false
      required: [name, voting, state]
      properties:
        name: {type: string}
        id: {type: string}
        endpoint: {type: string}
        host: {type: string, description: "A replica's hostname, where that is known."}
        voting: {type: boolean}
        sampled:
          type: boolean
          description: It stands for all the replicas behind its address, and is asked on 52 new connections.
        state:
          type: string
          enum: [observed, behind, unreachable, pending, denied, mismatch, expired, diverged, duplicate, stopping, unready]
        evidence: {type: string, enum: [event, state, position]}
        event: {type: string, enum: [ADDED, MODIFIED, DELETED]}
        resourceVersion: {$ref: "#/components/schemas/Version"}
        elapsedSeconds: {$ref: "#/components/schemas/Seconds"}
        reason: {$ref: "#/components/schemas/Reason"}
        message: {type: string}

    Reason:
      type: string
      pattern: "^[a-z-]+$"
      description: >-
        A stable word for why a member is not observed or current, such as `no-leader`, `being-deleted` (the object
        or its namespace is) or `not-applied` (the stored object is not what the manifest says). New ones may be added.

    Warnings:
      type: array
      description: Sentences on what the answer does not cover.
      uniqueItems: true
      items: {type: string}

    Status:
      type: object
      additionalProperties: false
      required: [cluster, clusters, time, healthy, maxLagSeconds, lagStepSeconds, tiers, failedChecks, divergences]
      properties:
        cluster: {type: string}
        clusters: {type: array, minItems: 1, items: {type: string}, description: "The names of all clusters, sorted."}
        time: {$ref: "#/components/schemas/Time"}
        healthy: {type: boolean}
        maxLagSeconds: {$ref: "#/components/schemas/Seconds"}
        warnings: {$ref: "#/components/schemas/Warnings"}
        uncompared: {type: array, items: {type: string}, description: "Why data has not been compared, which keeps the status from being healthy."}
        narrowed: {type: array, items: {type: string}, description: What the status leaves out.}
        lagStepSeconds: {$ref: "#/components/schemas/Seconds"}
        tiers: {type: array, items: {$ref: "#/components/schemas/TierStatus"}}
        lock: {$ref: "#/components/schemas/LockStatus"}
        canary: {$ref: "#/components/schemas/CanaryStatus"}
        scrub: {$ref: "#/components/schemas/ScrubStatus"}
        failedChecks: {type: array, description: Newest first., items: {$ref: "#/components/schemas/FailedCheck"}}
        divergences: {type: array, description: Newest first., items: {$ref: "#/components/schemas/Divergence"}}

    LockStatus:
      type: object
      description: Who holds the lock for stopping a host. It is absent while that is free.
      additionalProperties: false
      required: [since, message]
      properties:
        host: {type: string}
        by: {type: string, description: The user and machine that took it.}
        since: {$ref: "#/components/schemas/Time"}
        message: {type: string}

    TierStatus:
      type: object
      additionalProperties: false
      required: [tier, healthy, current, required, total, divergedRevisions, members]
      properties:
        tier: {$ref: "#/components/schemas/TierName"}
        resource: {type: string}
        healthy: {type: boolean}
        alarms: {type: array, items: {type: string}, description: "Those that etcd has raised, such as NOSPACE."}
        current: {$ref: "#/components/schemas/Count"}
        required: {$ref: "#/components/schemas/Count"}
        total: {$ref: "#/components/schemas/Count"}
        spare: {type: integer, minimum: 0, description: How many more etcd members may fail before its majority is lost.}
        divergedRevisions: {$ref: "#/components/schemas/Count"}
        members: {type: array, items: {$ref: "#/components/schemas/MemberStatus"}}

    MemberStatus:
      type: object
      additionalProperties: false
      required: [name, voting, state, up, lagSeconds, recentLagSeconds]
      properties:
        name: {type: string}
        id: {type: string}
        endpoint: {type: string}
        host: {type: string, description: "A replica's hostname, where that is known."}
        voting: {type: boolean}
        state: {type: string, enum: [current, behind, unreachable, pending, denied, diverged, duplicate, unready]}
        reason: {$ref: "#/components/schemas/Reason"}
        message: {type: string}
        up: {type: boolean}
        resourceVersion: {$ref: "#/components/schemas/Version"}
        lagSeconds: {$ref: "#/components/schemas/Seconds"}
        recentLagSeconds:
          description: The highest lag of each recent `lagStepSeconds`, oldest first.
          type: array
          items: {$ref: "#/components/schemas/Seconds"}
        lastHeard: {$ref: "#/components/schemas/Time"}

    CanaryStatus:
      type: object
      additionalProperties: false
      required: [intervalSeconds, enabledSince, ok]
      properties:
        intervalSeconds: {$ref: "#/components/schemas/Seconds"}
        enabledSince: {$ref: "#/components/schemas/Time"}
        lastSuccess: {$ref: "#/components/schemas/Time"}
        lastRun: {$ref: "#/components/schemas/Time"}
        ok: {type: boolean}
        verdict: {$ref: "#/components/schemas/Verdict"}
        message: {type: string}

    ScrubStatus:
      type: object
      description: Counts, and no keys. `rvobserver diff` names them.
      additionalProperties: false
      required: [intervalSeconds, enabledSince, running, compared, differences]
      properties:
        intervalSeconds: {$ref: "#/components/schemas/Seconds"}
        enabledSince: {$ref: "#/components/schemas/Time"}
        lastSuccess: {$ref: "#/components/schemas/Time"}
        running: {type: boolean}
        postponed: {type: string, description: Why a scrub that is due has not begun.}
        lastRun: {$ref: "#/components/schemas/Time"}
        elapsedSeconds: {$ref: "#/components/schemas/Seconds"}
        verdict: {type: string, enum: [equal, diverged, timeout, unavailable, invalid]}
        message: {type: string}
        warnings: {$ref: "#/components/schemas/Warnings"}
        compared: {$ref: "#/components/schemas/Count"}
        differences: {$ref: "#/components/schemas/Count"}

    FailedCheck:
      type: object
      additionalProperties: false
      required: [time, verdict, elapsedSeconds, message]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        verdict: {$ref: "#/components/schemas/Verdict"}
        resourceVersion: {$ref: "#/components/schemas/AskedVersion"}
        elapsedSeconds: {$ref: "#/components/schemas/Seconds"}
        message: {type: string}

    Divergence:
      type: object
      additionalProperties: false
      required: [time, tier, members, message]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        tier: {$ref: "#/components/schemas/TierName"}
        resource: {type: string}
        resourceVersion: {$ref: "#/components/schemas/Version"}
        members: {type: array, items: {type: string}}
        message: {type: string}
        repaired: {$ref: "#/components/schemas/Time"}
