# For `berth-candidate --config`. Every value here is the default.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration

# Unset, every node that fits is scored. 0 scores a smaller share of a larger cluster, as
# kube-scheduler does. A profile's own value goes before this one.
# percentageOfNodesToScore: 0

profiles:
  # An offer uses the profile named as its pod's schedulerName in the source, or else the first.
  - schedulerName: berth-candidate
    plugins:
      # These are on unless disabled. Without one of the filters, a pod can be put on a node that
      # the cluster's own scheduler would refuse.
      multiPoint:
        enabled:
          - name: Candidate # creates the delegate
          - name: NodeUnschedulable
          - {name: TaintToleration, weight: 3}
          - {name: NodeAffinity, weight: 2}
          - name: NodePorts
          - {name: NodeResourcesFit, weight: 1}
          - name: VolumeRestrictions
          - name: NodeVolumeLimits
          - name: VolumeBinding
          - name: VolumeZone
          - {name: PodTopologySpread, weight: 2}
          - {name: InterPodAffinity, weight: 2}
          - name: DynamicResources
          - name: DefaultPreemption
          - {name: NodeResourcesBalancedAllocation, weight: 1}
          - {name: ImageLocality, weight: 1}
    pluginConfig:
      - name: Candidate
        args:
          kind: CandidateArgs
          # How long a reserved node is held for the proxy's verdict. Lower it to free room sooner
          # when a source hangs; raise it for sources that are slow to decide. BERTH_PRE_BIND_WAIT
          # and a Source's spec.preBindWait go before it, in rising order. A pod's
          # berth.dev/pre-bind-wait can only shorten the result.
          preBindWaitDurationSeconds: 30
      # The other plugins take kube-scheduler's args. Copy those of the cluster's own scheduler.
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: LeastAllocated # or MostAllocated, or RequestedToCapacityRatio
            resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}]
