# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy gateway raises nothing, and each fault raises its alert
    interval: 1m
    # Healthy for 20 minutes, and then faulty for 25.
    input_series:
      - { series: 'up{job="pods", instance="a"}', values: 1x46 }
      - { series: 'toolcrib_calls_in_flight{job="pods", instance="a"}', values: 0x46 }
      - { series: 'up{job="pods", instance="b"}', values: 1x20 0x25 }
      - { series: 'toolcrib_calls_in_flight{job="pods", instance="b"}', values: 0x20 stale }
      # Another program in the same job, whose faults raise nothing.
      - { series: 'up{job="pods", instance="other"}', values: 0x46 }
      - { series: 'process_open_fds{job="pods", instance="other"}', values: 900x46 }
      - { series: 'process_max_fds{job="pods", instance="other"}', values: 1024x46 }
      - { series: 'toolcrib_upstream_up{upstream="a"}', values: 1x20 0x25 }
      - { series: 'toolcrib_upstream_breakers_open{upstream="a"}', values: 0x20 1x25 }
      - { series: 'toolcrib_tool_calls_total{outcome="ok"}', values: 0+600x46 }
      - { series: 'toolcrib_tool_calls_total{outcome="failed"}', values: 0+6x20 180+60x25 }
      - { series: 'toolcrib_tool_call_duration_seconds_bucket{le="30"}', values: 0+600x20 12000x25 }
      - { series: 'toolcrib_tool_call_duration_seconds_bucket{le="120"}', values: 0+600x46 }
      - { series: 'toolcrib_tool_call_duration_seconds_bucket{le="+Inf"}', values: 0+600x46 }
      - { series: 'toolcrib_withheld_tools{upstream="a"}', values: 0x20 1x25 }
      - { series: 'toolcrib_rate_limited_total{limit="a"}', values: 0+1x20 600+600x25 }
      - { series: 'toolcrib_auth_failures_total{reason="missing"}', values: 0+600x46 }
      - { series: 'toolcrib_auth_failures_total{reason="invalid"}', values: 0+1x20 600+600x25 }
      - { series: toolcrib_config_last_reload_successful, values: 1x20 0x25 }
      - { series: 'toolcrib_overloaded_total{limit="max_requests"}', values: 0x20 1+1x25 }
      - { series: 'toolcrib_hook_calls_total{hook="a", action="deny"}', values: 0+600x46 }
      - { series: 'toolcrib_hook_calls_total{hook="a", action="error"}', values: 0x20 1+1x25 }
      - { series: toolcrib_audit_lines_lost_total, values: 0x20 1+1x25 }
      - { series: toolcrib_redis_up, values: 1x20 0x25 }
      - { series: 'toolcrib_cluster_replicas{state="unreachable"}', values: 0x20 1x25 }
      - { series: 'process_open_fds{job="pods", instance="a"}', values: 100x20 900x25 }
      - { series: 'process_max_fds{job="pods", instance="a"}', values: 1024x46 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - { labels: '{alertname="ToolcribDown"}', value: 1 }
          - { labels: '{alertname="ToolcribUpstreamDown"}', value: 1 }
          - { labels: '{alertname="ToolcribBreakerOpen"}', value: 1 }
          - { labels: '{alertname="ToolcribCallsFailing"}', value: 1 }
          - { labels: '{alertname="ToolcribUpstreamSlow"}', value: 1 }
          - { labels: '{alertname="ToolcribToolsWithheld"}', value: 1 }
          - { labels: '{alertname="ToolcribRateLimited"}', value: 1 }
          - { labels: '{alertname="ToolcribOverloaded"}', value: 1 }
          - { labels: '{alertname="ToolcribAuthFailures"}', value: 1 }
          - { labels: '{alertname="ToolcribReloadFailed"}', value: 1 }
          - { labels: '{alertname="ToolcribHookFailing"}', value: 1 }
          - { labels: '{alertname="ToolcribAuditLinesLost"}', value: 1 }
          - { labels: '{alertname="ToolcribRedisDown"}', value: 1 }
          - { labels: '{alertname="ToolcribReplicaUnreachable"}', value: 1 }
          - { labels: '{alertname="ToolcribOutOfDescriptors"}', value: 1 }

  - name: having no gateway at all raises an alert
    interval: 1m
    input_series:
      - { series: 'up{job="pods", instance="other"}', values: 1x5 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="ToolcribDown"}', value: 1 }

  - name: a single lost audit line raises an alert at once, which ends by itself
    interval: 1m
    input_series:
      - { series: 'toolcrib_audit_lines_lost_total{instance="a"}', values: 0x9 1x30 }
    alert_rule_test:
      - { alertname: ToolcribAuditLinesLost, eval_time: 9m, exp_alerts: [] }
      - alertname: ToolcribAuditLinesLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "a has lost audit lines, or cannot write them. Check the disk of audit.file." }
      - { alertname: ToolcribAuditLinesLost, eval_time: 30m, exp_alerts: [] }

  - name: a stuck audit file raises the same alert, though no line is lost
    interval: 1m
    input_series:
      - { series: toolcrib_audit_lines_lost_total, values: 0x5 }
      - { series: toolcrib_audit_failing, values: 0x3 1x2 }
    promql_expr_test:
      - expr: count(ALERTS{alertname="ToolcribAuditLinesLost", alertstate="firing"})
        eval_time: 4m
        exp_samples: [{ labels: "{}", value: 1 }]
