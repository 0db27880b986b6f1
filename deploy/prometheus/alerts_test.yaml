# Run with: promtool test rules alerts_test.yaml
#
# Samples are a minute apart. Each case checks all of ALERTS, so it also shows that nothing else pages.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a stale replica pages once, whatever the observers and resources, and clears
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="apiserver", resource="pods", member="r1"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="a", tier="apiserver", resource="pods", member="r1"}', values: 0x9 1x30}
      - {series: 'rvobserver_member_diverged{instance="a", tier="apiserver", resource="pods", member="r1"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="apiserver", resource="pods", member="r1"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="apiserver", resource="pods", member="r1"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="apiserver", resource="pods"}', values: 1x9 2x30}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="apiserver", resource="pods"}', values: 2x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="apiserver", resource="pods"}', values: 2x40}
      - {series: 'rvobserver_member_up{instance="a", tier="apiserver", resource="secrets", member="r1"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="a", tier="apiserver", resource="secrets", member="r1"}', values: 0x9 1x30}
      - {series: 'rvobserver_member_diverged{instance="a", tier="apiserver", resource="secrets", member="r1"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="apiserver", resource="secrets", member="r1"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="apiserver", resource="secrets", member="r1"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="apiserver", resource="secrets"}', values: 1x9 2x30}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="apiserver", resource="secrets"}', values: 2x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="apiserver", resource="secrets"}', values: 2x40}
      - {series: 'rvobserver_member_up{instance="b", tier="apiserver", resource="pods", member="r1"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="b", tier="apiserver", resource="pods", member="r1"}', values: 0x9 1x30}
      - {series: 'rvobserver_member_diverged{instance="b", tier="apiserver", resource="pods", member="r1"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="b", tier="apiserver", resource="pods", member="r1"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="b", tier="apiserver", resource="pods", member="r1"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="b", tier="apiserver", resource="pods"}', values: 1x9 2x30}
      - {series: 'rvobserver_quorum_required_voters{instance="b", tier="apiserver", resource="pods"}', values: 2x40}
      - {series: 'rvobserver_quorum_voters{instance="b", tier="apiserver", resource="pods"}', values: 2x40}
    promql_expr_test:
      - eval_time: 2m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 3m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverMemberLagging", member="r1"}', value: 1}
      - eval_time: 10m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: a member cut off from an idle cluster pages, and a learner does not
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="learner"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="learner"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="learner"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="learner"}', values: 0x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="learner"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 2x40}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="etcd"}', values: 3x40}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverMemberLagging", member="m2"}', value: 1}

  - name: a diverged member pages as that alone, for as long as it is so
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m2"}', values: 0x29 1x10}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m2"}', values: 1x29 0x10}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m2"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 2x29 3x10}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="etcd"}', values: 3x40}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverMemberDiverged", member="m2"}', value: 1}
      - eval_time: 29m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverMemberDiverged", member="m2"}', value: 1}
      - eval_time: 30m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: a slow rolling restart, with one member always away, pages nobody
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m0"}', values: 0x9 1x30}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m0"}', values: 0x11 1x28}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m0"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m0"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m0"}', values: 0+60x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m1"}', values: 1x11 0x9 1x18}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m1"}', values: 1x11 0x11 1x16}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m1"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m1"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m1"}', values: 0+60x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m2"}', values: 1x23 0x9 1x6}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m2"}', values: 1x23 0x11 1x4}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m2"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 2x35 3x4}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="etcd"}', values: 3x40}
    promql_expr_test:
      - eval_time: 40m
        expr: max_over_time(ALERTS{alertstate="firing"}[40m])
        exp_samples: []

  - name: an election pages nobody
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m0"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m0"}', values: 1 0 0 1x37}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m0"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m0"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m0"}', values: 0x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 3 0 0 3x37}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="etcd"}', values: 3x40}
    promql_expr_test:
      - eval_time: 40m
        expr: max_over_time(ALERTS{alertstate="firing"}[40m])
        exp_samples: []

  - name: a member that stays down pages when there is none to spare
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m2"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 2x40}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="etcd"}', values: 2x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_member_up{instance="b", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_current{instance="b", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="b", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="b", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="b", tier="etcd", member="m2"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="b", tier="etcd"}', values: 2x40}
      - {series: 'rvobserver_quorum_required_voters{instance="b", tier="etcd"}', values: 2x40}
      - {series: 'rvobserver_quorum_voters{instance="b", tier="etcd"}', values: 3x40}
    promql_expr_test:
      - eval_time: 14m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 15m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverQuorumAtRisk", member="m2"}', value: 1}

  - name: etcd's own majority is at risk under a quorum of 1
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m2"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 2x40}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="etcd"}', values: 1x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="etcd"}', values: 3x40}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverQuorumAtRisk", member="m2"}', value: 1}

  - name: one of five down leaves a majority with one to spare
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m4"}', values: 0x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m4"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m4"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m4"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m4"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 4x40}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="etcd"}', values: 5x40}
    promql_expr_test:
      - eval_time: 40m
        expr: max_over_time(ALERTS{alertstate="firing"}[40m])
        exp_samples: []

  - name: one observer that reaches nothing pages nobody
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m2"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 0x40}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_member_up{instance="b", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="b", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_diverged{instance="b", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="b", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="b", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_quorum_current_voters{instance="b", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_quorum_required_voters{instance="b", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_quorum_voters{instance="b", tier="etcd"}', values: 3x40}
    promql_expr_test:
      - eval_time: 40m
        expr: max_over_time(ALERTS{alertstate="firing"}[40m])
        exp_samples: []

  - name: a tier with no current member pages once
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m0"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m0"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m0"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m0"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m0"}', values: 0+60x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m1"}', values: 1x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m1"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m1"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m1"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m1"}', values: 0+60x40}
      - {series: 'rvobserver_member_up{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_current{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_diverged{instance="a", tier="etcd", member="m2"}', values: 0x40}
      - {series: 'rvobserver_member_voting{instance="a", tier="etcd", member="m2"}', values: 1x40}
      - {series: 'rvobserver_member_lag_seconds{instance="a", tier="etcd", member="m2"}', values: 0+60x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 0x40}
      - {series: 'rvobserver_quorum_required_voters{instance="a", tier="etcd"}', values: 3x40}
      - {series: 'rvobserver_quorum_voters{instance="a", tier="etcd"}', values: 3x40}
    promql_expr_test:
      - eval_time: 3m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverQuorumLost"}', value: 1}
      - eval_time: 20m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverQuorumLost"}', value: 1}

  - name: a canary that has never passed pages once, and clears
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_canary_last_success_timestamp_seconds{instance="a"}', values: 0x29 1800+60x10}
      - {series: 'rvobserver_canary_enabled_timestamp_seconds{instance="a"}', values: 60x40}
      - {series: 'rvobserver_canary_interval_seconds{instance="a"}', values: 30x40}
      - {series: 'rvobserver_canary_last_success_timestamp_seconds{instance="b"}', values: 0x40}
      - {series: 'rvobserver_canary_enabled_timestamp_seconds{instance="b"}', values: 60x40}
      - {series: 'rvobserver_canary_interval_seconds{instance="b"}', values: 30x40}
    promql_expr_test:
      - eval_time: 17m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 18m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverCanaryFailing"}', value: 1}
      - eval_time: 30m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: a canary that stops passing pages
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_canary_last_success_timestamp_seconds{instance="a"}', values: 60+60x9 600x30}
      - {series: 'rvobserver_canary_enabled_timestamp_seconds{instance="a"}', values: 60x40}
      - {series: 'rvobserver_canary_interval_seconds{instance="a"}', values: 30x40}
    promql_expr_test:
      - eval_time: 26m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 27m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverCanaryFailing"}', value: 1}

  - name: a scrub that never finishes warns, until one replica's does
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x70}
      - {series: 'rvobserver_scrub_last_success_timestamp_seconds{instance="a"}', values: 0x59 3600x10}
      - {series: 'rvobserver_scrub_enabled_timestamp_seconds{instance="a"}', values: 60x70}
      - {series: 'rvobserver_scrub_interval_seconds{instance="a"}', values: 600x70}
      - {series: 'rvobserver_scrub_last_success_timestamp_seconds{instance="b"}', values: 0x70}
      - {series: 'rvobserver_scrub_enabled_timestamp_seconds{instance="b"}', values: 60x70}
      - {series: 'rvobserver_scrub_interval_seconds{instance="b"}', values: 600x70}
    promql_expr_test:
      - eval_time: 51m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 52m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverScrubOverdue"}', value: 1}
      - eval_time: 60m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: a scrub that stops finishing warns
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x70}
      - {series: 'rvobserver_scrub_last_success_timestamp_seconds{instance="a"}', values: 60x9 600x60}
      - {series: 'rvobserver_scrub_enabled_timestamp_seconds{instance="a"}', values: 60x70}
      - {series: 'rvobserver_scrub_interval_seconds{instance="a"}', values: 600x70}
    promql_expr_test:
      - eval_time: 60m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 61m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverScrubOverdue"}', value: 1}

  - name: the observer is absent only when every replica is
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{instance="a"}', values: 1x4 stale}
      - {series: 'rvobserver_build_info{instance="b"}', values: 1x19 stale}
    promql_expr_test:
      - eval_time: 24m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 25m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverAbsent"}', value: 1}

  - name: a lock warns once after an hour, a long round of short ones does not, and its release clears it
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x90}
      - {series: 'rvobserver_lock_held_seconds{instance="a", cluster_name="stuck"}', values: 0+60x70 stale}
      - {series: 'rvobserver_lock_held_seconds{instance="b", cluster_name="stuck"}', values: 0+60x70 stale}
      - {series: 'rvobserver_lock_held_seconds{instance="a", cluster_name="busy"}', values: 0+60x29 0+60x29 0+60x29}
    promql_expr_test:
      - eval_time: 59m
        expr: count by (alertname, cluster_name) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 65m
        expr: count by (alertname, cluster_name) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverLockHeld", cluster_name="stuck"}', value: 1}
      - eval_time: 73m
        expr: count by (alertname, cluster_name) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: an etcd alarm pages once, by name, in place of the lost quorum, and clears
    interval: 1m
    input_series:
      - {series: 'rvobserver_build_info{}', values: 1x40}
      - {series: 'rvobserver_etcd_alarm{instance="a", tier="etcd", alarm="NOSPACE"}', values: 0x4 1x9 0x20}
      - {series: 'rvobserver_etcd_alarm{instance="b", tier="etcd", alarm="NOSPACE"}', values: 0x4 1x9 0x20}
      - {series: 'rvobserver_etcd_alarm{instance="a", tier="etcd", alarm="CORRUPT"}', values: 0x40}
      - {series: 'rvobserver_quorum_current_voters{instance="a", tier="etcd"}', values: 3x4 0x9 3x20}
    promql_expr_test:
      - eval_time: 4m
        expr: count by (alertname, alarm) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 12m
        expr: count by (alertname, alarm) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RvobserverEtcdAlarm", alarm="NOSPACE"}', value: 1}
      - eval_time: 16m
        expr: count by (alertname, alarm) (ALERTS{alertstate="firing"})
        exp_samples: []
