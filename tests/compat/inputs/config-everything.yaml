# The files called config-* use every key, value and plugin name that the release knows; `make compat` checks that.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: 4
percentageOfNodesToScore: 30
podInitialBackoffSeconds: 2
podMaxBackoffSeconds: 20
enableProfiling: true
enableContentionProfiling: false
delayCacheUntilActive: true
clientConnection:
  {kubeconfig: /etc/kubeconfig, qps: 12.5, burst: 30, contentType: application/json, acceptContentTypes: "*/*"}
leaderElection:
  {leaderElect: true, leaseDuration: 1m30s, renewDeadline: 20s, retryPeriod: 500ms, resourceLock: leases,
   resourceName: second, resourceNamespace: ops}
extenders:
  - urlPrefix: https://127.0.0.1:8888/scheduler
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: ""
    preemptVerb: ""
    weight: 3
    enableHTTPS: true
    httpTimeout: 2s
    nodeCacheCapable: true
    ignorable: true
    tlsConfig:
      {insecure: false, serverName: x, caFile: ca, certFile: crt, keyFile: key, caData: Y2E=, certData: Y2E=, keyData: Y2E=}
    managedResources: [{name: example.com/fpga, ignoredByScheduler: true}]
profiles:
  - schedulerName: first
    percentageOfNodesToScore: 0
    plugins:
      multiPoint:
        enabled:
          [{name: SchedulingGates}, {name: PrioritySort}, {name: NodeUnschedulable}, {name: NodeName},
           {name: TaintToleration, weight: 3}, {name: NodePorts}, {name: VolumeRestrictions}, {name: NodeVolumeLimits},
           {name: VolumeZone}, {name: ImageLocality}, {name: DefaultBinder}, {name: EqualPriority}, {name: EBSLimits},
           {name: GCEPDLimits}, {name: AzureDiskLimits}, {name: CinderLimits}, {name: NodeDeclaredFeatures},
           {name: GangScheduling}]
        disabled: [{name: SelectorSpread, weight: 0}]
      preEnqueue: &any {enabled: [{name: Gang}], disabled: [{name: SelectorSpread}]}
      queueSort: *any
      preFilter: *any
      filter: *any
      postFilter: *any
      preScore: *any
      score: {enabled: [{name: NodeAffinity, weight: 4}], disabled: [{name: "*"}]}
      reserve: *any
      permit: *any
      preBind: *any
      bind: *any
      postBind: *any
    pluginConfig:
      - name: NodeResourcesFit
        args:
          apiVersion: kubescheduler.config.k8s.io/v1
          kind: NodeResourcesFitArgs
          ignoredResources: [example.com/dongle]
          ignoredResourceGroups: [example.org]
          scoringStrategy:
            type: RequestedToCapacityRatio
            resources: [{name: cpu}, {name: nvidia.com/gpu, weight: 5}]
            requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}
      - name: NodeResourcesBalancedAllocation
        args: {kind: NodeResourcesBalancedAllocationArgs, resources: [{name: cpu, weight: 1}]}
      - name: NodeAffinity
        args:
          kind: NodeAffinityArgs
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - &term
                  matchExpressions:
                    [{key: a, operator: In, values: [x]}, {key: b, operator: Exists}, {key: c, operator: DoesNotExist},
                     {key: d, operator: Gt, values: ["1"]}, {key: e, operator: Lt, values: ["1"]}]
                  matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
            preferredDuringSchedulingIgnoredDuringExecution: [{weight: 7, preference: *term}]
      - name: InterPodAffinity
        args: {kind: InterPodAffinityArgs, hardPodAffinityWeight: 0, ignorePreferredTermsOfExistingPods: true}
      - name: PodTopologySpread
        args:
          kind: PodTopologySpreadArgs
          defaultingType: List
          defaultConstraints:
            - {maxSkew: 2, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, labelSelector: null, matchLabelKeys: [a]}
            - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, minDomains: 1,
               nodeAffinityPolicy: Honor, nodeTaintsPolicy: Ignore}
      - name: VolumeBinding
        args: {kind: VolumeBindingArgs, bindTimeoutSeconds: 30, shape: [{utilization: 0, score: 10}]}
      - name: DefaultPreemption
        args: {kind: DefaultPreemptionArgs, minCandidateNodesPercentage: 5, minCandidateNodesAbsolute: 5}
      - {name: DynamicResources, args: {kind: DynamicResourcesArgs, filterTimeout: 10s, bindingTimeout: 10m}}
      - {name: AcceleratorPacking, args: {kind: AcceleratorPackingArgs, resources: ["example.com/*"]}}
  - schedulerName: second
    pluginConfig:
      - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}
      - {name: PodTopologySpread, args: {defaultingType: System}}
      - name: Gang
        args:
          {kind: GangArgs, rollbackAfterSeconds: 0.5, reserveAfterSeconds: 0, maxReservations: 2, preemptForeignPods: true}
      - name: CompactScaleIn
        args:
          kind: CompactScaleInArgs
          enable_scale_in_score: true
          scale_in_priority: wl
          dies_per_card: 4
          node_tiers:
            - pool in (a, b), !spot
            - {pool: c}
            - {matchLabels: {pool: d}, matchExpressions: [{key: spot, operator: Exists}]}
          workload_balancer_score_annotation_key: ""
          workload_balancer_scoring_qps: 5
          workload_balancer_third_party_types: apps.kruise.io/v1alpha1/clonesets
