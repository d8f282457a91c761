# One file for both daemons. Each skips the other's profile.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth-proxy
    plugins:
      multiPoint:
        enabled: [{name: SameRegion}]
  - schedulerName: berth-candidate
    plugins:
      multiPoint:
        enabled: [{name: MinimumKernel}, {name: OneTeamPerNode}]
    pluginConfig:
      - name: OneTeamPerNode
        args: {teamLabel: team}
