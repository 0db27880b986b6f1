# Made from deploy/prometheus/alerts.yaml by make generate
# Alerts on rvobserver's metrics. Each has a section in docs/runbook.md.
#
# Every rule drops the instance, so that replicas of rvobserver page once. Where a
# replica's own network could be the cause, all of them must agree.
groups:
  - name: rvobserver
    rules:
      # Also a member that is cut off from an idle cluster, whose lag is 0.
      - alert: RvobserverMemberLagging
        expr: |
          max by (job, cluster_name, tier, member) (
            rvobserver_member_lag_seconds
            and rvobserver_member_up == 1
            and rvobserver_member_voting == 1
            and rvobserver_member_current == 0
            and rvobserver_member_diverged == 0
          )
          and on (job, cluster_name, tier)
          max by (job, cluster_name, tier) (min without (resource) (rvobserver_quorum_current_voters)) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.tier }} member {{ $labels.member }} of {{ $labels.cluster_name }} answers but is not current, so reads there may be stale."
          runbook_url: https://github.com/rvobserver/rvobserver/blob/main/docs/runbook.md#rvobservermemberlagging

      - alert: RvobserverMemberDiverged
        expr: max by (job, cluster_name, tier, member) (rvobserver_member_diverged) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.tier }} member {{ $labels.member }} of {{ $labels.cluster_name }} has diverged."
          runbook_url: https://github.com/rvobserver/rvobserver/blob/main/docs/runbook.md#rvobservermemberdiverged

      # By member, so that the clock starts over with each step of a rolling restart.
      # etcd needs its majority whatever rvobserver's quorum is.
      - alert: RvobserverQuorumAtRisk
        expr: |
          max by (job, cluster_name, tier, member) (
            min without (resource) (rvobserver_member_up and rvobserver_member_voting == 1)
          ) == 0
          and on (job, cluster_name, tier) (
            rvobserver_quorum_current_voters <= rvobserver_quorum_required_voters
            or rvobserver_quorum_current_voters{tier="etcd"} <= floor(rvobserver_quorum_voters / 2) + 1
          )
          and on (job, cluster_name, tier)
          max by (job, cluster_name, tier) (min without (resource) (rvobserver_quorum_current_voters)) > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.tier }} member {{ $labels.member }} of {{ $labels.cluster_name }} is down, and the quorum has no member to spare."
          runbook_url: https://github.com/rvobserver/rvobserver/blob/main/docs/runbook.md#rvobserverquorumatrisk

      - alert: RvobserverEtcdAlarm
        expr: max by (job, cluster_name, resource, alarm) (rvobserver_etcd_alarm) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "etcd of {{ $labels.cluster_name }} has raised the alarm {{ $labels.alarm }}, and refuses writes."
          runbook_url: https://github.com/rvobserver/rvobserver/blob/main/docs/runbook.md#rvobserveretcdalarm

      # One page for the tier, in place of one for each member. An alarm has its own.
      - alert: RvobserverQuorumLost
        expr: |
          max by (job, cluster_name, tier) (min without (resource) (rvobserver_quorum_current_voters)) == 0
          unless on (job, cluster_name, tier) rvobserver_etcd_alarm == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "No {{ $labels.tier }} member of {{ $labels.cluster_name }} can show that it is current."
          runbook_url: https://github.com/rvobserver/rvobserver/blob/main/docs/runbook.md#rvobserverquorumlost

      # Time releases nothing, so a holder that has died blocks every other upgrade and reboot.
      - alert: RvobserverLockHeld
        expr: max by (job, cluster_name) (rvobserver_lock_held_seconds) > 3600
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The lock of {{ $labels.cluster_name }} has been held for over an hour, so no other host can be stopped."
          runbook_url: https://github.com/rvobserver/rvobserver/blob/main/docs/runbook.md#rvobserverlockheld

      # A canary that has never passed counts from when it was turned on.
      - alert: RvobserverCanaryFailing
        expr: |
          min by (job, cluster_name) (
            time()
            - (rvobserver_canary_last_success_timestamp_seconds > 0 or rvobserver_canary_enabled_timestamp_seconds)
            - 2 * rvobserver_canary_interval_seconds
          ) > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "The canary of {{ $labels.cluster_name }} keeps failing."
          runbook_url: https://github.com/rvobserver/rvobserver/blob/main/docs/runbook.md#rvobservercanaryfailing

      # What a scrub finds pages as RvobserverMemberDiverged. One that has never finished counts from when it was turned on.
      - alert: RvobserverScrubOverdue
        expr: |
          min by (job, cluster_name) (
            time()
            - (rvobserver_scrub_last_success_timestamp_seconds > 0 or rvobserver_scrub_enabled_timestamp_seconds)
            - 2 * rvobserver_scrub_interval_seconds
          ) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "No scrub of {{ $labels.cluster_name }} has finished for two intervals, so wrong data may go unseen."
          runbook_url: https://github.com/rvobserver/rvobserver/blob/main/docs/runbook.md#rvobserverscruboverdue

      - alert: RvobserverAbsent
        expr: absent(rvobserver_build_info)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus scrapes no rvobserver, so none of its other alerts can fire."
          runbook_url: https://github.com/rvobserver/rvobserver/blob/main/docs/runbook.md#rvobserverabsent
