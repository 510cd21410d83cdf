apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - pluginConfig:
      - {name: CompactScaleIn, args: {scale_in_priority: binpack}}
      - {name: NodeResourcesFit, args: {scoringStrategy: {type: LeastAllocated}}}
