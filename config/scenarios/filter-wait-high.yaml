# Waits 30 s for a slow target. For slow-target.yaml.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth-proxy
    pluginConfig:
      - name: Proxy
        args: {filterWaitDurationSeconds: 30}
