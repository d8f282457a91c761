groups:
  - name: berth-proxy
    rules:
      - alert: BerthProxyNoLeader
        expr: >-
          max without (instance, pod) (berth_leader{name=~"berth-proxy.*"}) == 0
          or absent(berth_leader{name="berth-proxy"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No berth-proxy leads, so no pod is placed or mirrored.
          description: Run berthctl doctor.
      - alert: BerthProxyApiErrors
        expr: >-
          sum without (method, code) (rate(berth_rest_client_requests_total{code=~"<error>|401|429|5.."}[5m]))
          / sum without (method, code) (rate(berth_rest_client_requests_total[5m])) > 0.1
          and ignoring (name) berth_leader{name=~"berth-proxy.*"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of berth-proxy's calls to its API server fail.
          description: Look at that API server and its webhooks.
      - alert: BerthProxyCertificateExpires
        expr: >-
          berth_certificate_expiration_timestamp_seconds - time() < 7 * 86400
          and ignoring (name, origin) berth_leader{name=~"berth-proxy.*"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate in {{ $labels.origin }} expires within 7 days.
          description: Run berthctl doctor.
      - alert: BerthTargetNotReady
        expr: >-
          max without (instance, pod) (berth_proxy_target_ready) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} takes no pods.
          description: Run berthctl doctor. Failover begins after 5 minutes without a link, by default.
      - alert: BerthTargetSlow
        expr: >-
          sum without (instance, pod, result) (rate(berth_proxy_target_answers_total{result="timeout"}[10m]))
          / sum without (instance, pod, result) (rate(berth_proxy_target_answers_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} often gives no answer within the filter wait.
          description: Look at that cluster's admission webhooks, or raise the filter wait.
      - alert: BerthPodsUnschedulable
        expr: >-
          sum without (instance, pod, queue) (berth_proxy_pending_pods{queue=~"unschedulable|backoff"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: For 30 minutes there have been pods that no target takes.
          description: berthctl status lists them, and berthctl explain says why.
      - alert: BerthPlacementErrors
        expr: >-
          sum without (instance, pod, result) (rate(berth_proxy_schedule_attempts_total{result="error"}[10m]))
          / sum without (instance, pod, result) (rate(berth_proxy_schedule_attempts_total{result=~"error|scheduled"}[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the choices of profile {{ $labels.profile }} come to nothing.
          description: The pods' events say why.
