# Each case lists every alert that fires, so it also shows that the others stay quiet.
rule_files: [alerts.yml]
tests:
  - name: down only when the last instance is gone
    interval: 1m
    input_series:
      - { series: 'dedup_gate_build_info{component="gone"}', values: 1 1 stale }
      - { series: 'dedup_gate_build_info{component="scaled", instance="a"}', values: 1 1 stale }
      - { series: 'dedup_gate_build_info{component="scaled", instance="b"}', values: 1x10 }
    promql_expr_test:
      - expr: &firing count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="DedupGateDown", component="gone"}', value: 1 }

  - name: not ready, unless it is restoring
    interval: 1m
    input_series:
      - { series: 'dedup_gate_ready{instance="stuck"}', values: 0x10 }
      - { series: 'dedup_gate_ready{instance="fine"}', values: 1x10 }
      - { series: 'dedup_gate_ready{instance="restoring"}', values: 0x10 }
      - { series: 'dedup_gate_restore_remaining_records{instance="restoring"}', values: 900x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="DedupGateNotReady", instance="stuck"}', value: 1 }

  - name: stalled, but not when idle, busy or restoring
    interval: 1m
    input_series:
      - { series: 'dedup_gate_lag_records{instance="stalled", partition="0"}', values: 5x10 }
      - { series: 'dedup_gate_last_commit_timestamp_seconds{instance="stalled"}', values: 0x10 }
      - { series: 'dedup_gate_lag_records{instance="idle", partition="0"}', values: 0x10 }
      - { series: 'dedup_gate_last_commit_timestamp_seconds{instance="idle"}', values: 0x10 }
      - { series: 'dedup_gate_lag_records{instance="busy", partition="0"}', values: 5x10 }
      - { series: 'dedup_gate_last_commit_timestamp_seconds{instance="busy"}', values: 0+60x10 }
      - { series: 'dedup_gate_lag_records{instance="restoring", partition="0"}', values: 5x10 }
      - { series: 'dedup_gate_last_commit_timestamp_seconds{instance="restoring"}', values: 0x10 }
      - { series: 'dedup_gate_restore_remaining_records{instance="restoring"}', values: 900x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="DedupGateStalled", instance="stalled"}', value: 1 }

  - name: failing commits, but not rebalances
    interval: 1m
    input_series:
      - { series: 'dedup_gate_transactions_total{component="failing", result="failed"}', values: 0+1x10 }
      - { series: 'dedup_gate_transactions_total{component="scaling", result="fenced"}', values: 0+1x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="DedupGateCommitsFailing", component="failing"}', value: 1 }

  - name: lagging over all partitions, but not in a burst
    interval: 1m
    input_series:
      - { series: 'dedup_gate_lag_records{component="slow", partition="0"}', values: 60000x20 }
      - { series: 'dedup_gate_lag_records{component="slow", partition="1"}', values: 60000x20 }
      - { series: 'dedup_gate_lag_records{component="burst", partition="0"}', values: 900000x9 0x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="DedupGateLagging", component="slow"}', value: 1 }

  - name: one dead letter, but no ignore
    interval: 1m
    input_series:
      - { series: 'dedup_gate_events_total{component="broken", action="dead_letter"}', values: 0 0 1x30 }
      - { series: 'dedup_gate_events_total{component="noisy", action="ignore"}', values: 0+100x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="DedupGateDeadLetters", component="broken"}', value: 1 }
      - expr: *firing
        eval_time: 20m
        exp_samples: []

  - name: one same-time conflict
    interval: 1m
    input_series:
      - { series: 'dedup_gate_same_time_conflicts_total{component="orders"}', values: 0 0 1x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="DedupGateSameTimeConflicts", component="orders"}', value: 1 }
      - expr: *firing
        eval_time: 20m
        exp_samples: []

  - name: slow restore, but not a standby that follows
    interval: 1m
    input_series:
      - { series: 'dedup_gate_restore_remaining_records{instance="slow"}', values: 9000-10x15 }
      - { series: 'dedup_gate_shards{instance="slow", state="restoring"}', values: 2x15 }
      - { series: 'dedup_gate_restore_remaining_records{instance="standby"}', values: 40x15 }
      - { series: 'dedup_gate_shards{instance="standby", state="restoring"}', values: 0x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="DedupGateSlowRestore", instance="slow"}', value: 1 }

  - name: disk under a fifth
    interval: 1m
    input_series:
      - { series: 'dedup_gate_disk_available_bytes{instance="full"}', values: 15x15 }
      - { series: 'dedup_gate_disk_capacity_bytes{instance="full"}', values: 100x15 }
      - { series: 'dedup_gate_disk_available_bytes{instance="roomy"}', values: 25x15 }
      - { series: 'dedup_gate_disk_capacity_bytes{instance="roomy"}', values: 100x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="DedupGateDiskFilling", instance="full"}', value: 1 }
