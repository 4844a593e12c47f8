# Example Prometheus rules.
groups:
  # These need metricsAddress in the nodes' config.yaml.
  - name: mcfgd
    rules:
      - alert: McfgdDegraded
        expr: mcfgd_state{state="Degraded"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not have its desired configuration; `mcfgd status` there says why."
      - alert: McfgdRolledBack
        expr: increase(mcfgd_rollbacks_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} undid a change; `mcfgd history` there has the service's log."
      - alert: McfgdChangeWaits
        expr: mcfgd_state{state="Working"} == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "A change on {{ $labels.instance }} waits for a drain, or for `mcfgd apply`."
      - alert: McfgdKeepsRepairing
        expr: increase(mcfgd_drift_repairs_total[1h]) > 5
        labels: {severity: info}
        annotations:
          summary: "Something on {{ $labels.instance }} keeps changing managed files."
      - alert: McfgdNotFollowing
        expr: mcfgd_paused == 1 or mcfgd_held == 1 or mcfgd_verified == 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has been paused, held or unverified for a day."
  # These need the controller's --metrics-address.
  - name: mcfgd-controller
    rules:
      - alert: McfgdPoolHalted
        expr: max by (pool) (mcfgd_pool_condition{condition="Stalled", reason=~"Halted|RefusedByNode"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A change failed on a node of the pool {{ $labels.pool }}; `kubectl describe mcp {{ $labels.pool }}` says which."
      - alert: McfgdPoolStalled
        expr: max by (pool) (mcfgd_pool_condition{condition="Stalled", reason!~"Halted.*|RefusedByNode|RolledBack"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} waits for a person; `kubectl describe mcp {{ $labels.pool }}` says why."
      - alert: McfgdPoolNotFollowing
        expr: max by (pool) (mcfgd_pool_condition{condition="Updating", reason=~"Paused|RolledBack"}) == 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "The pool {{ $labels.pool }} has been paused or rolled back for a day, so it lacks its latest change."
      - alert: McfgdNoController
        expr: absent(mcfgd_controller_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No mcfgd controller leads, so no change rolls out and no new node is configured."
      - alert: McfgdCertificateExpiring
        expr: (mcfgd_controller_certificate_expiry_timestamp_seconds > 0) - time() < 31 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of the mcfgd controller on {{ $labels.instance }} expires within a month."
