# For `berth-proxy --config`. Every value here is the default.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration

# After a refusal that no report of room will end, such as a missing service account, the proxy
# tries again after this long, doubling up to the maximum.
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 10

profiles:
  # Pods with this schedulerName use this profile. Add more profiles for other names.
  - schedulerName: berth-proxy
    plugins:
      # These are on unless disabled, here or at one extension point.
      multiPoint:
        enabled:
          - name: PrioritySort # higher priority first, then the older pod
          - name: TargetNames # the annotation berth.dev/targets
          - name: TargetCordon # no new pods for a cordoned virtual node
          - name: TargetTaints # a Target's spec.taints
          - name: TargetSelector # berth.dev/target-selector
          - name: TargetPreference # berth.dev/prefer
          - name: PolicySelection # the targets that the pod's PlacementPolicy selects
          - name: PolicySpread # its topologySpreadConstraints
          - name: PolicyWeights # its weights
          - name: PolicyAffinity # its preferred affinity
          - name: VirtualNodeAffinity # Admiralty's selectors and affinity for virtual nodes
          - name: VirtualNodeTaints # its tolerations
          - name: VirtualNodeSpread # its spread constraints
          - name: Proxy # scores targets by their reservations, and binds
    pluginConfig:
      - name: Proxy
        args:
          kind: ProxyArgs
          # How long to wait for a target's answer. Lower it to give up sooner on slow targets;
          # raise it for targets whose admission or network is slow. BERTH_FILTER_WAIT, a Target's
          # spec.filterWait and a pod's berth.dev/filter-wait go before it, in rising order.
          filterWaitDurationSeconds: 30
          # Once one target has reserved a node, how long the others get to offer a better one.
          # Raise it above the round trip to a far target that should be able to win.
          graceDurationSeconds: 100ms
