# Written by `make crds` from operator/py_scheduler/kube/schema.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fairqueues.scheduling.py-scheduler.io
  annotations:
    py-scheduler.io/schema-revision: '2'
spec:
  group: scheduling.py-scheduler.io
  scope: Cluster
  names:
    kind: FairQueue
    listKind: FairQueueList
    plural: fairqueues
    singular: fairqueue
    shortNames:
    - pyq
  versions:
  - name: v1alpha3
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Parent
      type: string
      jsonPath: .spec.parent
    - name: Weight
      type: number
      jsonPath: .spec.weight
    - name: Resource
      type: string
      jsonPath: .status.shares[0].resource
    - name: Guaranteed
      type: string
      jsonPath: .status.shares[0].guaranteed
    - name: Entitled
      type: string
      jsonPath: .status.shares[0].entitled
    - name: Used
      type: string
      jsonPath: .status.shares[0].used
    - name: Waiting
      type: string
      jsonPath: .status.shares[0].waiting
    - name: State
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A team's share of the cluster.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What the queue gets. All of it may be changed.
            properties:
              parent:
                type: string
                description: The FairQueue above. Work goes only in queues with none below them.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              namespaceSelector:
                type: object
                description: The namespaces that may use the queue. Empty is all of them, and absent is none.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must all be there.
                    additionalProperties:
                      type: string
                      maxLength: 63
                  matchExpressions:
                    type: array
                    description: Requirements that must all hold.
                    maxItems: 64
                    items:
                      type: object
                      description: One requirement.
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                          description: A label.
                          minLength: 1
                          maxLength: 317
                        operator:
                          type: string
                          description: How it is tested.
                          maxLength: 12
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          description: For In and NotIn.
                          maxItems: 1024
                          items:
                            type: string
                            maxLength: 63
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && self.values.size() > 0)
                        message: In and NotIn need values, and the others take none
              weight:
                type: number
                description: Its part of what guarantees leave over.
                maximum: 1000000
                default: 1
                x-kubernetes-validations:
                - rule: self >= 0.001
                  message: must be at least 0.001
              minRuntimeSeconds:
                type: integer
                description: For how long its work runs before other queues may reclaim it. Inherited, and else 600.
                format: int32
                minimum: 0
                maximum: 2147483647
              quotas:
                type: array
                description: Accelerators are shared even if no queue names them.
                maxItems: 64
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - resource
                - model
                items:
                  type: object
                  description: Of one resource.
                  required:
                  - resource
                  properties:
                    resource:
                      type: string
                      description: Such as nvidia.com/gpu or cpu.
                      minLength: 1
                      maxLength: 317
                    model:
                      type: string
                      description: A value of the nodes' model label. Empty for all.
                      maxLength: 63
                      default: ''
                    guaranteed:
                      description: What the queue can always take back from others. A quantity, or a percentage of the cluster
                        such as 25%.
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      maxLength: 32
                      pattern: ^(([0-9]+([.][0-9]*)?|[.][0-9]+)([eE][0-9]{1,2}|[KMGTPE]i|[mkMGTPE])?|(100|[0-9]{1,2}([.][0-9]{1,3})?)%)$
                    limit:
                      description: The most that the queue may use. A quantity, or a percentage of the cluster such as 25%.
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      maxLength: 32
                      pattern: ^(([0-9]+([.][0-9]*)?|[.][0-9]+)([eE][0-9]{1,2}|[KMGTPE]i|[mkMGTPE])?|(100|[0-9]{1,2}([.][0-9]{1,3})?)%)$
                  x-kubernetes-validations:
                  - rule: '!has(self.guaranteed) || !has(self.limit) || string(self.guaranteed).endsWith(''%'') != string(self.limit).endsWith(''%'')
                      || quantity(string(self.guaranteed).replace(''%'', '''')).compareTo(quantity(string(self.limit).replace(''%'',
                      ''''))) <= 0'
                    message: guaranteed is above limit
          status:
            type: object
            description: What the scheduler last saw. Only the scheduler writes it.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
                format: int64
              conditions:
                type: array
                description: Ready says whether the queue is in order.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  description: One aspect of its state.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: Ready.
                      maxLength: 316
                    status:
                      type: string
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                      description: The cause, in one CamelCase word.
                      minLength: 1
                      maxLength: 1024
                    message:
                      type: string
                      description: The cause, for people.
                      maxLength: 32768
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      description: The generation that it describes.
                      format: int64
                      minimum: 0
              shares:
                type: array
                description: Accelerators come first.
                items:
                  type: object
                  description: Of one resource or model.
                  properties:
                    resource:
                      type: string
                      description: The resource.
                    model:
                      type: string
                      description: The model, if this is about one.
                    guaranteed:
                      type: string
                      description: The guarantee, as an amount.
                    limit:
                      type: string
                      description: The limit, as an amount.
                    entitled:
                      type: string
                      description: What it may keep, or take back, given the demand of all queues.
                    used:
                      type: string
                      description: What its running pods ask for.
                    borrowed:
                      type: string
                      description: What it uses beyond its entitlement.
                    waiting:
                      type: string
                      description: What its waiting work asks for, if that could ever fit.
              effectiveWeight:
                type: string
                description: The weight, lowered by past use.
              history:
                type: object
                description: Past use.
                required:
                - use
                - time
                properties:
                  use:
                    type: number
                    description: The decayed mean of the part of the cluster that it used beyond its guarantee.
                  time:
                    type: string
                    description: When that was last worked out.
                    format: date-time
        x-kubernetes-validations:
        - rule: '!has(self.spec.parent) || self.spec.parent != self.metadata.name'
          message: a queue cannot be its own parent
