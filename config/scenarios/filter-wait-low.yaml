# Gives up on a slow target after 1 s. For slow-target.yaml.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth-proxy
    pluginConfig:
      - name: Proxy
        args: {filterWaitDurationSeconds: 1}
