# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: depth alerts once for two API processes, and not when it is small, flat, falling or paused
    interval: 1m
    input_series:
      - {series: 'pombo_depth{instance="a", workspace="shop", subscription="rising"}', values: 1000+100x30}
      - {series: 'pombo_depth{instance="b", workspace="shop", subscription="rising"}', values: 1000+100x30}
      - {series: 'pombo_depth{instance="a", workspace="shop", subscription="small"}', values: 0+10x30}
      - {series: 'pombo_depth{instance="a", workspace="shop", subscription="flat"}', values: 5000x30}
      - {series: 'pombo_depth{instance="a", workspace="shop", subscription="falling"}', values: 9000-100x30}
      - {series: 'pombo_depth{instance="a", workspace="shop", subscription="paused"}', values: 1000+100x30}
      - {series: 'pombo_subscription_paused{instance="a", workspace="shop", subscription="paused"}', values: 1x30}
      - {series: 'pombo_subscription_paused{instance="a", workspace="shop", subscription="rising"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: PomboDepthGrowing}
      - eval_time: 20m
        alertname: PomboDepthGrowing
        exp_alerts:
          - exp_labels: {severity: warning, workspace: shop, subscription: rising}
            exp_annotations: {summary: "shop/rising has 3k pending deliveries, and rising"}

  - name: an old delivery alerts unless its subscription is paused
    interval: 1m
    input_series:
      - {series: 'pombo_oldest_pending_age_seconds{instance="a", workspace="shop", subscription="stuck"}', values: 0+60x30}
      - {series: 'pombo_oldest_pending_age_seconds{instance="b", workspace="shop", subscription="stuck"}', values: 0+60x30}
      - {series: 'pombo_oldest_pending_age_seconds{instance="a", workspace="shop", subscription="busy"}', values: 30x30}
      - {series: 'pombo_oldest_pending_age_seconds{instance="a", workspace="shop", subscription="paused"}', values: 0+60x30}
      - {series: 'pombo_subscription_paused{instance="a", workspace="shop", subscription="paused"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: PomboOldPendingDelivery}
      - eval_time: 25m
        alertname: PomboOldPendingDelivery
        exp_alerts:
          - exp_labels: {severity: warning, workspace: shop, subscription: stuck}
            exp_annotations: {summary: shop/stuck has a delivery pending for 25m 0s}

  - name: the first dead letter alerts, and an API process that starts later does not
    interval: 1m
    input_series:
      - {series: 'pombo_dlq_inflow_total{instance="a", workspace="shop", subscription="failing"}', values: 0x5 1x24}
      - {series: 'pombo_dlq_inflow_total{instance="b", workspace="shop", subscription="failing"}', values: 0x5 1x24}
      - {series: 'pombo_dlq_inflow_total{instance="a", workspace="shop", subscription="mended"}', values: 7x30}
      - {series: 'pombo_dlq_inflow_total{instance="c", workspace="shop", subscription="mended"}', values: _x4 7x26}
    alert_rule_test:
      - {eval_time: 5m, alertname: PomboDlqInflow}
      - eval_time: 7m
        alertname: PomboDlqInflow
        exp_alerts:
          - exp_labels: {severity: warning, workspace: shop, subscription: failing}
            exp_annotations: {summary: Deliveries of shop/failing are becoming dead letters}
      - {eval_time: 20m, alertname: PomboDlqInflow}

  - name: dead letters alert after a day, across a restart of the API, unless they were replayed
    interval: 5m
    input_series:
      - {series: 'pombo_dead_letters{workspace="shop", subscription="forgotten"}', values: 3x100 stale 3x200}
      - {series: 'pombo_dead_letters{workspace="shop", subscription="replayed"}', values: 3x200 0x100}
    alert_rule_test:
      - {eval_time: 23h, alertname: PomboDeadLettersUnreplayed}
      - eval_time: 24h30m
        alertname: PomboDeadLettersUnreplayed
        exp_alerts:
          - exp_labels: {severity: warning, workspace: shop, subscription: forgotten}
            exp_annotations: {summary: shop/forgotten has had dead letters for a day}

  - name: a failing subscription alerts once, and not when it soon recovers, is paused or is a customer's
    interval: 1m
    input_series:
      - {series: 'pombo_subscription_failing{instance="a", workspace="shop", subscription="down"}', values: 0x1 1x20}
      - {series: 'pombo_subscription_failing{instance="b", workspace="shop", subscription="down"}', values: 0x1 1x20}
      - {series: 'pombo_subscription_failing{instance="a", workspace="shop", subscription="blip"}', values: 0x1 1x3 0x16}
      - {series: 'pombo_subscription_failing{instance="a", workspace="shop", subscription="paused"}', values: 1x21}
      - {series: 'pombo_subscription_paused{instance="a", workspace="shop", subscription="paused"}', values: 1x21}
      - {series: 'pombo_subscription_failing{instance="a", workspace="shop", subscription="customers"}', values: 1x21}
    alert_rule_test:
      - {eval_time: 6m, alertname: PomboSubscriptionFailing}
      - eval_time: 8m
        alertname: PomboSubscriptionFailing
        exp_alerts:
          - exp_labels: {severity: warning, workspace: shop, subscription: down}
            exp_annotations: {summary: "The receiver of shop/down is failing"}

  - name: a breaker's pause alerts until it is resumed, and a user's or a customer's does not
    interval: 1m
    input_series:
      - {series: 'pombo_subscription_paused_by_breaker{instance="a", workspace="shop", subscription="gone"}', values: 0x2 1x5 0x5}
      - {series: 'pombo_subscription_paused_by_breaker{instance="b", workspace="shop", subscription="gone"}', values: 0x2 1x5 0x5}
      - {series: 'pombo_subscription_paused_by_breaker{instance="a", workspace="shop", subscription="held"}', values: 0x14}
      - {series: 'pombo_subscription_paused{instance="a", workspace="shop", subscription="held"}', values: 1x14}
      - {series: 'pombo_subscription_paused_by_breaker{instance="a", workspace="shop", subscription="customers"}', values: 1x14}
    alert_rule_test:
      - {eval_time: 2m, alertname: PomboPausedByBreaker}
      - eval_time: 3m
        alertname: PomboPausedByBreaker
        exp_alerts:
          - exp_labels: {severity: warning, workspace: shop, subscription: gone}
            exp_annotations: {summary: "shop/gone was paused by its breaker, and waits to be resumed"}
      - {eval_time: 10m, alertname: PomboPausedByBreaker}

  - name: customers alert when many begin to fail together, and not for the usual number or a few more
    interval: 1m
    input_series:
      - {series: 'pombo_subscription_failing{instance="a", workspace="shop", subscription="customers"}', values: 3x10 40x20}
      - {series: 'pombo_subscription_failing{instance="b", workspace="shop", subscription="customers"}', values: 3x10 40x20}
      - {series: 'pombo_subscription_failing{instance="a", workspace="large", subscription="customers"}', values: 200x10 260x20}
      - {series: 'pombo_subscription_failing{instance="a", workspace="small", subscription="customers"}', values: 0x10 4x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PomboCustomersFailing}
      - eval_time: 17m
        alertname: PomboCustomersFailing
        exp_alerts:
          - exp_labels: {severity: warning, workspace: shop}
            exp_annotations: {summary: "40 subscriptions of shop's customers are failing, far more than lately"}

  - name: the customers' backlog alerts when it is large and rising, however many of them are paused
    interval: 1m
    input_series:
      - {series: 'pombo_depth{instance="a", workspace="shop", subscription="customers"}', values: 100000+1000x30}
      - {series: 'pombo_subscription_paused{instance="a", workspace="shop", subscription="customers"}', values: 1x30}
      - {series: 'pombo_depth{instance="a", workspace="small", subscription="customers"}', values: 2000+100x30}
      - {series: 'pombo_depth{instance="a", workspace="flat", subscription="customers"}', values: 500000x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: PomboCustomersBacklog}
      - eval_time: 20m
        alertname: PomboCustomersBacklog
        exp_alerts:
          - exp_labels: {severity: warning, workspace: shop}
            exp_annotations: {summary: "The customers of shop have 120k pending deliveries, and rising"}
      - {eval_time: 20m, alertname: PomboDepthGrowing}

  - name: one customer's old delivery or dead letters raise no alert
    interval: 5m
    input_series:
      - {series: 'pombo_oldest_pending_age_seconds{instance="a", workspace="shop", subscription="customers"}', values: 0+300x300}
      - {series: 'pombo_dlq_inflow_total{instance="a", workspace="shop", subscription="customers"}', values: 0+1x300}
      - {series: 'pombo_dead_letters{instance="a", workspace="shop", subscription="customers"}', values: 3x300}
    alert_rule_test:
      - {eval_time: 24h30m, alertname: PomboOldPendingDelivery}
      - {eval_time: 24h30m, alertname: PomboDlqInflow}
      - {eval_time: 24h30m, alertname: PomboDeadLettersUnreplayed}

  - name: a stopped stage alerts, and a passing lag does not
    interval: 1m
    input_series:
      - {series: 'pombo_stage_lag_seconds{instance="a", stage="store"}', values: 0+60x10}
      - {series: 'pombo_stage_lag_seconds{instance="b", stage="store"}', values: 0+60x10}
      - {series: 'pombo_stage_lag_seconds{instance="a", stage="deliver"}', values: 0x4 90 0x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: PomboStageLag}
      - eval_time: 5m
        alertname: PomboStageLag
        exp_alerts:
          - exp_labels: {severity: critical, stage: store}
            exp_annotations: {summary: The store stage is 5m 0s behind}

  - name: a role is down when its targets fail or vanish, and not while one answers
    interval: 1m
    input_series:
      - {series: 'up{job="pombo-api", instance="a"}', values: 1x10}
      - {series: 'up{job="pombo-api", instance="b"}', values: 1x2 0x7}
      - {series: 'up{job="pombo-gateway", instance="c"}', values: 1x2 0x7}
      - {series: 'up{job="pombo-processors", instance="d"}', values: 1x2 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: PomboRoleDown}
      - eval_time: 5m
        alertname: PomboRoleDown
        exp_alerts:
          - exp_labels: {severity: critical, job: pombo-gateway}
            exp_annotations: {summary: No process of pombo-gateway answers}
          - exp_labels: {severity: critical, job: pombo-processors}
            exp_annotations: {summary: No process of pombo-processors answers}

  - name: a server that is away alerts, since the rules that read it fall silent
    interval: 1m
    input_series:
      - {series: 'pombo_dependency_up{instance="a", dependency="kafka"}', values: 1x10}
      - {series: 'pombo_dependency_up{instance="a", dependency="postgres"}', values: 1x2 0x7}
      - {series: 'pombo_dependency_up{instance="b", dependency="postgres"}', values: 1x2 0x7}
    alert_rule_test:
      - {eval_time: 3m, alertname: PomboDependencyDown}
      - eval_time: 5m
        alertname: PomboDependencyDown
        exp_alerts:
          - exp_labels: {severity: critical, dependency: postgres}
            exp_annotations: {summary: The API cannot reach postgres}

  - name: a refusal and a poison record alert, and an outage or a busy server does not
    interval: 1m
    input_series:
      - {series: 'pombo_errors_total{job="pombo-api", instance="a", kind="away"}', values: 0+50x10}
      - {series: 'pombo_errors_total{job="pombo-api", instance="a", kind="misconfigured"}', values: 0x10}
      - {series: 'pombo_errors_total{job="pombo-processors", instance="b", kind="misconfigured"}', values: 0x3 9x6}
      - {series: 'pombo_errors_total{job="pombo-processors", instance="b", kind="poison"}', values: 0x3 1x6}
    alert_rule_test:
      - {eval_time: 3m, alertname: PomboMisconfigured}
      - {eval_time: 3m, alertname: PomboPoisonRecord}
      - eval_time: 5m
        alertname: PomboMisconfigured
        exp_alerts:
          - exp_labels: {severity: critical, job: pombo-processors}
            exp_annotations: {summary: "Work of pombo-processors waits for an operator: its log names the cause"}
      - eval_time: 5m
        alertname: PomboPoisonRecord
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A record was set aside: see pombo aside list"}

  - name: refusals that go on alert, and a stray one does not
    interval: 1m
    input_series:
      - {series: 'pombo_source_refusals_total{instance="a", cause="wrong_secret"}', values: 0+2x20}
      - {series: 'pombo_source_refusals_total{instance="b", cause="wrong_secret"}', values: 0+1x20}
      - {series: 'pombo_source_refusals_total{instance="a", cause="stale_time"}', values: 0x1 1x18}
    alert_rule_test:
      - {eval_time: 10m, alertname: PomboSourceRefusing}
      - eval_time: 18m
        alertname: PomboSourceRefusing
        exp_alerts:
          - exp_labels: {severity: warning, cause: wrong_secret}
            exp_annotations: {summary: "Sources keep refusing requests: wrong_secret"}
