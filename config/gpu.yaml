# For `berth-candidate --config` in every target of a GPU fleet. It packs pods so that few GPUs are
# stranded without CPU or memory, and whole nodes stay free for large pods. The proxy needs no
# change: it takes the target whose node scores best.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth-candidate
    plugins:
      multiPoint:
        enabled:
          - {name: GpuFragmentation, weight: 5}
      score:
        # These two spread pods over the nodes.
        disabled:
          - name: NodeResourcesFit
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      - name: GpuFragmentation
        args:
          resources: [nvidia.com/gpu, amd.com/gpu]
