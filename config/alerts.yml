# Prometheus alert rules for dedup-gate. Check a change with: promtool test rules alerts.test.yml
groups:
  - name: dedup-gate
    rules:
      - alert: DedupGateDown
        expr: >
          max by (component) (max_over_time(dedup_gate_build_info[1d]))
          unless on (component) dedup_gate_build_info
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "No instance of {{ $labels.component }} answers. Read the end of each instance's log to see why it stopped."

      - alert: DedupGateNotReady
        expr: dedup_gate_ready == 0 unless dedup_gate_restore_remaining_records > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz gives the reason."

      - alert: DedupGateStalled
        expr: >
          sum without (topic, partition) (dedup_gate_lag_records) > 0
          and time() - dedup_gate_last_commit_timestamp_seconds > 120
          unless dedup_gate_restore_remaining_records > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has records waiting and commits nothing. Its log names the cause."

      - alert: DedupGateCommitsFailing
        expr: sum by (component) (increase(dedup_gate_transactions_total{result="failed"}[10m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "Transactions of {{ $labels.component }} keep failing. The log names the cause."

      - alert: DedupGateLagging
        expr: sum by (component) (dedup_gate_lag_records) > 100000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} stays far behind its input. Add cores or instances."

      - alert: DedupGateDeadLetters
        expr: sum by (component) (increase(dedup_gate_events_total{action="dead_letter"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} has new dead letters. Run `dedup-gate dead-letters list` to see why."

      - alert: DedupGateSameTimeConflicts
        expr: sum by (component) (increase(dedup_gate_same_time_conflicts_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} gets events with the same id and time but different content. Check rule.time and rule.same_time."

      - alert: DedupGateSlowRestore
        expr: >
          dedup_gate_restore_remaining_records > 0
          and ignoring (state) dedup_gate_shards{state="restoring"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is still restoring its state. Give it a persistent volume, or set state.standby."

      - alert: DedupGateDiskFilling
        expr: dedup_gate_disk_available_bytes / dedup_gate_disk_capacity_bytes < 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has under 20% of its disk left. Enlarge the disk, or lower state.retention."
