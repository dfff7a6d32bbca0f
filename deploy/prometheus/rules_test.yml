rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a failing tool fires once for two instances; a quiet or healthy one does not
    interval: 1m
    input_series:
      - {series: 'toolproof_recent_calls{tool="pay",instance="a"}', values: 100x20}
      - {series: 'toolproof_recent_calls{tool="pay",instance="b"}', values: 100x20}
      - {series: 'toolproof_recent_successes{tool="pay",instance="a"}', values: 50x10 99x9}
      - {series: 'toolproof_recent_successes{tool="pay",instance="b"}', values: 50x10 99x9}
      - {series: 'toolproof_recent_calls{tool="quiet",instance="a"}', values: 3x20}
      - {series: 'toolproof_recent_successes{tool="quiet",instance="a"}', values: 0x20}
    alert_rule_test:
      - eval_time: 8m
        alertname: ToolFailing
        exp_alerts:
          - exp_labels: {severity: page, tool: pay}
            exp_annotations: {summary: pay succeeds in 50% of its calls}
      - {eval_time: 15m, alertname: ToolFailing, exp_alerts: []}

  - name: each of the other metrics fires
    interval: 1m
    input_series:
      - {series: 'toolproof_recent_calls{tool="pay"}', values: 100x40}
      - {series: 'toolproof_recent_validation_failures{tool="pay"}', values: 20x40}
      - {series: 'toolproof_recent_retries{tool="pay"}', values: 10x40}
      - {series: 'toolproof_recent_same_cause_retries{tool="pay"}', values: 8x40}
      - {series: 'toolproof_recent_calls_at_depth{tool="pay",depth="5+"}', values: 1x40}
      - {series: 'toolproof_recent_calls_at_depth{tool="mail",depth="1"}', values: 9x40}
      - {series: 'toolproof_recent_readbacks{tool="pay"}', values: 10x40}
      - {series: 'toolproof_recent_readback_failures{tool="pay"}', values: 1x40}
      - {series: 'toolproof_recent_readbacks{tool="unchecked"}', values: 0x40}
      - {series: 'toolproof_recent_readback_failures{tool="unchecked"}', values: 0x40}
      - {series: 'toolproof_lost{tool="pay"}', values: 4x20 6x20}
    alert_rule_test:
      - eval_time: 35m
        alertname: ToolArgumentsRejected
        exp_alerts:
          - exp_labels: {severity: ticket, tool: pay}
            exp_annotations: {summary: pay rejects the arguments of 20% of its calls}
      - eval_time: 35m
        alertname: AgentHittingTheSameWall
        exp_alerts:
          - exp_labels: {severity: ticket, tool: pay}
            exp_annotations: {summary: 80% of the retries of pay fail for the same cause}
      - eval_time: 35m
        alertname: AgentLooping
        exp_alerts:
          - exp_labels: {severity: ticket, tool: pay}
            exp_annotations: {summary: A call of pay was retried five times or more}
      - eval_time: 35m
        alertname: WritesNotLanding
        exp_alerts:
          - exp_labels: {severity: page, tool: pay}
            exp_annotations: {summary: 10% of the checked writes of pay did not land}
      - eval_time: 35m
        alertname: CallsLost
        exp_alerts:
          - exp_labels: {severity: ticket, tool: pay}
            exp_annotations: {summary: 2 more calls of pay never finished}
      - eval_time: 35m
        alertname: ToolproofDown
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: No Toolproof process answers scrapes, so no other alert here can fire

  - name: a broken pipeline fires, and a shrinking backlog does not
    interval: 1m
    input_series:
      - {series: 'toolproof_store_up{instance="a"}', values: 0x40}
      - {series: 'toolproof_log_up{instance="a"}', values: 0x40}
      - {series: 'toolproof_log_lag_records{instance="a"}', values: 1000+100x20 2900-100x19}
      - {series: 'toolproof_events_accepted_total{instance="a"}', values: 0+100x40}
      - {series: 'toolproof_events_rejected_total{instance="a"}', values: 0+10x40}
    alert_rule_test:
      - eval_time: 5m
        alertname: ToolproofStoreDown
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations: {summary: a cannot reach ClickHouse}
      - eval_time: 5m
        alertname: ToolproofLogDown
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations: {summary: "a cannot reach the log, so it takes no events"}
      - eval_time: 15m
        alertname: ToolproofFallingBehind
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: 2500 records wait for a processor, and the backlog is not shrinking
      - {eval_time: 30m, alertname: ToolproofFallingBehind, exp_alerts: []}
      - {eval_time: 30m, alertname: ToolproofDown, exp_alerts: []}
      - eval_time: 30m
        alertname: ToolproofRejectingEvents
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: Over 1% of events are rejected; the rejects table says why}
