# Every API process reports the same shared state, so a rule on that takes `max` over them, never `sum`.
# docs/monitoring.md says what to do for each alert.
# The series with subscription="customers" sums a workspace's customers' subscriptions. Some customer's endpoint is
# always down, so the rules for one subscription leave it out, and it has rules of its own.
groups:
  - name: pombo
    rules:
      - alert: PomboDepthGrowing
        expr: |
          max by (workspace, subscription) (pombo_depth{subscription!="customers"}) > 1000
          and max by (workspace, subscription) (pombo_depth) > max by (workspace, subscription) (pombo_depth offset 5m)
          unless on (workspace, subscription) pombo_subscription_paused == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workspace }}/{{ $labels.subscription }} has {{ $value | humanize }} pending deliveries, and rising"

      - alert: PomboOldPendingDelivery
        expr: |
          max by (workspace, subscription) (pombo_oldest_pending_age_seconds{subscription!="customers"}) > 900
          unless on (workspace, subscription) pombo_subscription_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workspace }}/{{ $labels.subscription }} has a delivery pending for {{ $value | humanizeDuration }}"

      - alert: PomboDlqInflow
        expr: max by (workspace, subscription) (increase(pombo_dlq_inflow_total{subscription!="customers"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Deliveries of {{ $labels.workspace }}/{{ $labels.subscription }} are becoming dead letters"

      - alert: PomboDeadLettersUnreplayed
        # The window keeps a short outage of the API from starting the day again.
        expr: max by (workspace, subscription) (last_over_time(pombo_dead_letters{subscription!="customers"}[15m])) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workspace }}/{{ $labels.subscription }} has had dead letters for a day"

      - alert: PomboSubscriptionFailing
        expr: |
          max by (workspace, subscription) (pombo_subscription_failing{subscription!="customers"}) == 1
          unless on (workspace, subscription) pombo_subscription_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The receiver of {{ $labels.workspace }}/{{ $labels.subscription }} is failing"

      - alert: PomboPausedByBreaker
        expr: max by (workspace, subscription) (pombo_subscription_paused_by_breaker{subscription!="customers"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workspace }}/{{ $labels.subscription }} was paused by its breaker, and waits to be resumed"

      - alert: PomboCustomersFailing
        # Many at once points to a cause on this side, such as DNS or a firewall.
        expr: |
          max by (workspace) (pombo_subscription_failing{subscription="customers"})
          >= 10 + 2 * max by (workspace) (min_over_time(pombo_subscription_failing{subscription="customers"}[6h]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} subscriptions of {{ $labels.workspace }}'s customers are failing, far more than lately"

      - alert: PomboCustomersBacklog
        expr: |
          max by (workspace) (pombo_depth{subscription="customers"}) > 100000
          and max by (workspace) (pombo_depth{subscription="customers"}) > max by (workspace) (pombo_depth{subscription="customers"} offset 5m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The customers of {{ $labels.workspace }} have {{ $value | humanize }} pending deliveries, and rising"

      - alert: PomboSourceRefusing
        # The window is shorter than the wait, so that one stray request raises nothing.
        expr: sum by (cause) (increase(pombo_source_refusals_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Sources keep refusing requests: {{ $labels.cause }}"

      - alert: PomboStageLag
        expr: max by (stage) (pombo_stage_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.stage }} stage is {{ $value | humanizeDuration }} behind"

      - alert: PomboRoleDown
        # A stopped container leaves DNS, and then has no `up` of 0 to show.
        expr: |
          absent(up{job="pombo-api"}) or absent(up{job="pombo-gateway"}) or absent(up{job="pombo-processors"})
          or max by (job) (up{job=~"pombo-.+"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No process of {{ $labels.job }} answers"

      - alert: PomboDependencyDown
        expr: min by (dependency) (pombo_dependency_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The API cannot reach {{ $labels.dependency }}"

      # These two count in each process, and so are added up.
      - alert: PomboMisconfigured
        expr: sum by (job) (increase(pombo_errors_total{kind="misconfigured"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Work of {{ $labels.job }} waits for an operator: its log names the cause"

      - alert: PomboPoisonRecord
        expr: sum(increase(pombo_errors_total{kind="poison"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A record was set aside: see pombo aside list"
