groups:
  - name: berth-candidate
    rules:
      - alert: BerthCandidateNoLeader
        expr: >-
          max without (instance, pod) (berth_leader{name="berth-candidate"}) == 0
          or absent(berth_leader{name="berth-candidate"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No berth-candidate leads, so this cluster takes no pods.
          description: Run berthctl doctor.
      - alert: BerthCandidateApiErrors
        expr: >-
          sum without (method, code) (rate(berth_rest_client_requests_total{code=~"<error>|401|429|5.."}[5m]))
          / sum without (method, code) (rate(berth_rest_client_requests_total[5m])) > 0.1
          and ignoring (name) berth_leader{name="berth-candidate"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of berth-candidate's calls to its API server fail.
          description: Look at that API server and its webhooks.
      - alert: BerthCandidateCertificateExpires
        expr: >-
          berth_certificate_expiration_timestamp_seconds - time() < 7 * 86400
          and ignoring (name, origin) berth_leader{name="berth-candidate"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate in {{ $labels.origin }} expires within 7 days.
          description: Run berthctl doctor.
      - alert: BerthSourceDisconnected
        expr: >-
          max without (instance, pod) (berth_candidate_source_links) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} is not connected.
          description: Run berthctl doctor in the source's cluster.
      - alert: BerthReservationsExpire
        expr: >-
          sum without (instance, pod) (increase(berth_candidate_reservations_expired_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reservations keep ending without a verdict.
          description: A source is slow, or the pre-bind wait too short. The log names the source.
