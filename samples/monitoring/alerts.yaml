# Prometheus rules for Mizzen. docs/reference/operating.md says what to do about each alert.
groups:
- name: mizzen-control-plane
  rules:
  - alert: MizzenDown
    expr: absent(mizzen_leader)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of the control plane is being scraped, so new pods may get no traffic.
  - alert: MizzenLostAPIServer
    expr: mizzen_api_server_connected == 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: Replica {{ $labels.instance }} has lost the API server, and its proxies hear of no change.
  - alert: MizzenSourceProblems
    expr: mizzen_source_problems > 0 unless mizzen_api_server_connected == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Replica {{ $labels.instance }} cannot read some of its input.
  - alert: MizzenPoliciesUnproven
    expr: mizzen_policy_proof_age_seconds > 90 unless mizzen_api_server_connected == 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: Replica {{ $labels.instance }} cannot show that its policies are current, and holds some reconnects.
  - alert: MizzenPolicyWatchLags
    expr: increase(mizzen_policy_watch_lags_total[15m]) > 0
    labels: {severity: warning}
    annotations:
      summary: A watch of policies on replica {{ $labels.instance }} has lagged behind the API server.
  - alert: MizzenCAProblem
    expr: mizzen_ca_problems > 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: The CA of replica {{ $labels.instance }} has expired, or its Secret is missing or refused.
  - alert: MizzenNoLeader
    expr: max(mizzen_leader and mizzen_api_server_connected == 1) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No replica writes status, waypoints or the root's ConfigMaps.
  - alert: MizzenConfigurationRejected
    expr: sum by (type) (increase(pilot_total_xds_rejects[10m])) > 0
    labels: {severity: warning}
    annotations:
      summary: A proxy has rejected configuration of type {{ $labels.type }}.
  - alert: MizzenSlowPushes
    expr: histogram_quantile(0.99, sum by (le) (rate(mizzen_xds_change_to_ack_seconds_bucket[5m]))) > 3
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Changes take over 3 s to reach some proxies, and ztunnel waits only 5 s for a new pod.
  - alert: MizzenGraphStuck
    expr: max by (instance) (mizzen_graph_busy_seconds) > 10
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: Replica {{ $labels.instance }} is stuck in one batch of changes, and its proxies hear of no other.
  - alert: MizzenGraphSlow
    expr: rate(mizzen_graph_batch_seconds_sum[5m]) > 0.5 and avg_over_time(mizzen_graph_backlog_seconds[5m]) > 0.25
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Replica {{ $labels.instance }} spends most of its time deriving configuration, and changes wait for that.
  - alert: MizzenLimitReached
    expr: sum(increase(mizzen_xds_refusals_total{code="ResourceExhausted"}[10m])) > 0
    labels: {severity: warning}
    annotations:
      summary: An xDS client has gone past a limit, or has stopped reading.
  - alert: MizzenCertificatesRefused
    expr: sum(rate(citadel_server_success_cert_issuance_count[10m])) / sum(rate(citadel_server_csr_count[10m])) < 0.9
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Over a tenth of certificate requests are refused.
  - alert: MizzenRootExpiring
    expr: min(citadel_server_root_cert_expiry_timestamp > 0) - time() < 30 * 86400
    labels: {severity: critical}
    annotations:
      summary: The mesh's root expires within 30 days.
  - alert: MizzenIssuerExpiring
    expr: min(citadel_server_cert_chain_expiry_timestamp < citadel_server_root_cert_expiry_timestamp) - time() < 30 * 86400
    for: 15m # cert-manager renews a certificate of 90 days just then.
    labels: {severity: critical}
    annotations:
      summary: An intermediate CA of the mesh expires within 30 days.
- name: mizzen-node-agent
  rules:
  - alert: MizzenAgentUnready
    expr: istio_cni_install_ready == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The node agent {{ $labels.instance }} is not ready.
  - alert: MizzenNodeHasNoZtunnel
    expr: ztunnel_connected == 0 and istio_cni_install_ready == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No ztunnel is connected to the node agent {{ $labels.instance }}, so mesh pods cannot start there.
  - alert: MizzenPodsNotEnrolled
    expr: mizzen_cni_pods{state=~"pending|blocked"} > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The node agent {{ $labels.instance }} has mesh pods that are {{ $labels.state }}.
  - alert: MizzenCaptureRepaired
    expr: increase(mizzen_cni_repairs_total[30m]) > 3
    labels: {severity: warning}
    annotations:
      summary: The node agent {{ $labels.instance }} keeps having to repair its {{ $labels.part }}.
