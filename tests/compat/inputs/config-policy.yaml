apiVersion: v1
kind: Policy
hardPodAffinitySymmetricWeight: 10
alwaysCheckAllPredicates: true
predicates:
  - {name: HostName, order: 1, argument: {labelsPresence: null, labelPreference: null}}
  - {name: PodFitsPorts, argument: {serviceAffinity: null, serviceAntiAffinity: null}}
  - name: PodFitsHostPorts
  - name: PodFitsResources
  - name: MatchNodeSelector
  - name: GeneralPredicates
  - name: NoDiskConflict
  - name: NoVolumeZoneConflict
  - name: CheckVolumeBinding
  - name: MaxCSIVolumeCountPred
  - name: MaxEBSVolumeCount
  - name: MaxGCEPDVolumeCount
  - name: MaxAzureDiskVolumeCount
  - name: MaxCinderVolumeCount
  - name: MatchInterPodAffinity
  - name: EvenPodsSpread
  - name: PodToleratesNodeTaints
  - name: CheckNodeUnschedulable
  - name: CheckNodeCondition
  - name: CheckNodeMemoryPressure
  - name: CheckNodeDiskPressure
  - name: CheckNodePIDPressure
priorities:
  - name: Packing
    weight: 2
    argument:
      requestedToCapacityRatioArguments: {shape: [{utilization: 0, score: 1}], resources: [{name: cpu, weight: 3}]}
  - {name: EqualPriority, weight: 1}
  - {name: BalancedResourceAllocation, weight: 2}
  - {name: ServiceSpreadingPriority, weight: 3}
  - {name: SelectorSpreadPriority, weight: 4}
  - {name: EvenPodsSpreadPriority, weight: 5}
  - {name: NodeAffinityPriority, weight: 6}
  - {name: TaintTolerationPriority, weight: 7}
  - {name: InterPodAffinityPriority, weight: 8}
  - {name: ImageLocalityPriority, weight: 9}
  - {name: NodePreferAvoidPodsPriority, weight: 1}
  - {name: ResourceLimitsPriority, weight: 1}
extenders:
  - {apiVersion: v1, urlPrefix: "http://127.0.0.1:8888", FilterVerb: filter, enableHttps: false, httpTimeout: 1500000000}
