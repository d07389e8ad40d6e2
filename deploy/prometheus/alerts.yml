# A job may scrape other programs too, so a gateway is known by its toolcrib_calls_in_flight.
groups:
  - name: toolcrib
    rules:
      - alert: ToolcribDown
        # With service discovery, a replica that stops is no longer a target.
        expr: >-
          up == 0 and on (job, instance) last_over_time(toolcrib_calls_in_flight[1d])
          or absent(toolcrib_calls_in_flight)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A gateway does not answer, or none was found.

      - alert: ToolcribUpstreamDown
        expr: min by (job, upstream) (toolcrib_upstream_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Upstream {{ $labels.upstream }} is down. The dashboard has its last error.

      - alert: ToolcribBreakerOpen
        expr: max by (job, upstream) (toolcrib_upstream_breakers_open) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A URL of {{ $labels.upstream }} fails its probes, and gets no calls. The dashboard says why.

      - alert: ToolcribCallsFailing
        expr: >-
          sum by (job) (rate(toolcrib_tool_calls_total{outcome="failed"}[5m]))
          / sum by (job) (rate(toolcrib_tool_calls_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of tool calls fail."

      - alert: ToolcribUpstreamSlow
        expr: >-
          histogram_quantile(0.95,
          sum by (job, upstream, le) (rate(toolcrib_tool_call_duration_seconds_bucket[5m]))) > 30
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: One call in twenty to {{ $labels.upstream }} takes over 30 seconds.

      - alert: ToolcribToolsWithheld
        expr: max by (job, upstream) (toolcrib_withheld_tools) > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: Tools of {{ $labels.upstream }} are withheld. The dashboard says why.

      - alert: ToolcribRateLimited
        expr: sum by (job, limit) (rate(toolcrib_rate_limited_total[5m])) > 1
        for: 15m
        labels: { severity: info }
        annotations:
          summary: Limit {{ $labels.limit }} refuses more than one call a second.

      - alert: ToolcribOverloaded
        expr: sum by (job, instance, limit) (rate(toolcrib_overloaded_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses requests at server.{{ $labels.limit }}."

      - alert: ToolcribAuthFailures
        # OAuth clients begin with a request that has no credential.
        expr: sum by (job, reason) (rate(toolcrib_auth_failures_total{reason!="missing"}[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than one credential a second is refused as {{ $labels.reason }}.

      - alert: ToolcribReloadFailed
        expr: toolcrib_config_last_reload_successful == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused a changed config, and runs the old one. The dashboard says why."

      - alert: ToolcribHookFailing
        expr: sum by (job, hook) (rate(toolcrib_hook_calls_total{action="error"}[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Hook {{ $labels.hook }} gives no usable answers, so calls are refused or go unchecked.

      - alert: ToolcribAuditLinesLost
        # One lost line is enough, so it has no `for`. A stuck file loses none until its queue is full.
        expr: increase(toolcrib_audit_lines_lost_total[15m]) > 0 or toolcrib_audit_failing == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has lost audit lines, or cannot write them. Check the disk of audit.file."

      - alert: ToolcribRedisDown
        expr: toolcrib_redis_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis, and enforces limits alone."

      - alert: ToolcribReplicaUnreachable
        expr: toolcrib_cluster_replicas{state!="connected"} > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has a replica that is {{ $labels.state }}. Its log says more."

      - alert: ToolcribOutOfDescriptors
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) toolcrib_calls_in_flight
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses over 80% of its file descriptors."
