# Written by `make crds` from operator/py_scheduler/kube/schema.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.py-scheduler.io
  annotations:
    py-scheduler.io/schema-revision: '2'
spec:
  group: scheduling.py-scheduler.io
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames:
    - pypg
    categories:
    - py-scheduler
  versions:
  - name: v1alpha3
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Policy
      type: string
      jsonPath: .status.policy
    - name: Parent
      type: string
      jsonPath: .spec.parentCompositePodGroupName
    - name: Bound
      type: string
      jsonPath: .status.progress
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Waiting
      type: integer
      jsonPath: .status.pending
    - name: Position
      type: integer
      jsonPath: .status.queuePosition
    - name: Est-Start
      type: string
      jsonPath: .status.estimatedStart.time
    - name: Basis
      type: string
      jsonPath: .status.estimatedStart.basis
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Scheduled")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: 'A leaf: pods that are placed together.'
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
            description: What the group needs. Only the minimum may be changed.
            required:
            - schedulingPolicy
            properties:
              parentCompositePodGroupName:
                type: string
                description: The CompositePodGroup above, in the same namespace. Unset on a root.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable
              workloadRef:
                type: object
                description: 'The template that this group was made from. It is only a pointer: the group''s own fields count.'
                required:
                - workloadName
                - templateName
                properties:
                  workloadName:
                    type: string
                    description: A Workload in the same namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  templateName:
                    type: string
                    description: A template in it.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable
              schedulingPolicy:
                type: object
                description: 'How the pods are placed: exactly one of basic and gang.'
                properties:
                  basic:
                    type: object
                    description: Place the pods independently of each other.
                  gang:
                    type: object
                    description: Bind nothing until at least minCount pods fit.
                    required:
                    - minCount
                    properties:
                      minCount:
                        type: integer
                        description: How many pods must be placed together. It may be changed at any time.
                        format: int32
                        minimum: 1
                        maximum: 2147483647
                x-kubernetes-validations:
                - rule: has(self.basic) != has(self.gang)
                  message: exactly one of basic and gang must be set
                - rule: has(self.gang) == has(oldSelf.gang)
                  message: the choice between basic and gang is immutable
              schedulingConstraints:
                type: object
                description: Where the group's pods may go, taken together.
                properties:
                  topology:
                    type: array
                    description: Keeps every pod below this group on nodes with one value of a label, inside the parent's
                      domain. Nodes without the label are not used. At most one.
                    maxItems: 1
                    items:
                      type: object
                      description: One level of the topology.
                      required:
                      - key
                      properties:
                        key:
                          type: string
                          description: A node label, such as topology.kubernetes.io/zone.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                  preferredTopology:
                    type: array
                    description: Levels to keep the pods within if they fit, narrowest first. They never block the group.
                      At most 4.
                    maxItems: 4
                    items:
                      type: object
                      description: One level of the topology.
                      required:
                      - key
                      properties:
                        key:
                          type: string
                          description: A node label, such as topology.kubernetes.io/zone.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable
              disruptionMode:
                type: object
                description: 'The unit of preemption: exactly one of single, the default, and all.'
                properties:
                  single:
                    type: object
                    description: Each pod may be preempted on its own.
                  all:
                    type: object
                    description: All pods below this group are preempted together or not at all.
                x-kubernetes-validations:
                - rule: has(self.single) != has(self.all)
                  message: exactly one of single and all must be set
                - rule: self == oldSelf
                  message: field is immutable
              priorityClassName:
                type: string
                description: A PriorityClass. On a root, the tree's unbound pods must have its priority.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable
              priority:
                type: integer
                description: On a root, the priority that the tree's unbound pods must have. Unset, the lowest of theirs counts.
                format: int32
                minimum: -2147483648
                maximum: 1000000000
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable
              preemptionPolicy:
                type: string
                description: Whether the tree may preempt pods of lower priority, which is the default.
                maxLength: 20
                enum:
                - Never
                - PreemptLowerPriority
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable
              resourceClaims:
                type: array
                description: Devices that the members share. The pods must name the claim too. A group with a template waits.
                maxItems: 4
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  type: object
                  description: One shared claim.
                  required:
                  - name
                  properties:
                    name:
                      type: string
                      description: The claim's name within the group.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    resourceClaimName:
                      type: string
                      description: A ResourceClaim in the same namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    resourceClaimTemplateName:
                      type: string
                      description: A ResourceClaimTemplate in the same namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  x-kubernetes-validations:
                  - rule: has(self.resourceClaimName) != has(self.resourceClaimTemplateName)
                    message: exactly one of resourceClaimName and resourceClaimTemplateName must be set
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable
            x-kubernetes-validations:
            - rule: has(self.parentCompositePodGroupName) == has(oldSelf.parentCompositePodGroupName)
              message: parentCompositePodGroupName is immutable
            - rule: has(self.workloadRef) == has(oldSelf.workloadRef)
              message: workloadRef is immutable
            - rule: has(self.schedulingConstraints) == has(oldSelf.schedulingConstraints)
              message: schedulingConstraints is immutable
            - rule: has(self.disruptionMode) == has(oldSelf.disruptionMode)
              message: disruptionMode is immutable
            - rule: has(self.priorityClassName) == has(oldSelf.priorityClassName)
              message: priorityClassName is immutable
            - rule: has(self.priority) == has(oldSelf.priority)
              message: priority is immutable
            - rule: has(self.preemptionPolicy) == has(oldSelf.preemptionPolicy)
              message: preemptionPolicy is immutable
            - rule: has(self.resourceClaims) == has(oldSelf.resourceClaims)
              message: resourceClaims is immutable
          status:
            type: object
            description: What the scheduler last saw. Only the scheduler writes it.
            properties:
              phase:
                type: string
                description: The group's state in a word. The Scheduled condition says why.
                enum:
                - Pending
                - Scheduled
                - Degraded
                - Finished
                - Invalid
              observedGeneration:
                type: integer
                description: The generation that this status describes.
                format: int64
              conditions:
                type: array
                description: Scheduled holds the present reason. PodGroupInitiallyScheduled stays true once the minimum was
                  bound.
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
                      description: Scheduled or PodGroupInitiallyScheduled.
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
              policy:
                type: string
                description: The scheduling policy, for display.
                enum:
                - gang
                - basic
              bound:
                type: integer
                description: Members that are bound.
                format: int32
                minimum: 0
                maximum: 2147483647
              needed:
                type: integer
                description: The minimum; 1 under the basic policy.
                format: int32
                minimum: 0
                maximum: 2147483647
              total:
                type: integer
                description: All members.
                format: int32
                minimum: 0
                maximum: 2147483647
              progress:
                type: string
                description: bound/needed, for display.
              domain:
                type: object
                description: The chosen topology domain, by node label.
                additionalProperties:
                  type: string
              queuePosition:
                type: integer
                description: 'On a root that waits: its place in its queue, from 1. It lags in a long queue.'
                format: int32
                minimum: 0
                maximum: 2147483647
              estimatedStart:
                type: object
                description: 'On a root that reserves room: when the last pod in its way should end.'
                properties:
                  time:
                    type: string
                    description: It starts later if work that is ahead of it takes the room.
                    format: date-time
                  basis:
                    type: string
                    description: Bound if all those pods have deadlines, else Guess.
                    enum:
                    - Bound
                    - Guess
              reservation:
                type: object
                description: Set on a root that collects room as it comes free.
                properties:
                  nodes:
                    type: array
                    description: The nodes whose room is collected.
                    items:
                      type: string
                  since:
                    type: string
                    description: When the reservation began.
                    format: date-time
              vacancies:
                type: array
                description: Missing members for which room is held.
                items:
                  type: object
                  description: Those that ask for the same.
                  properties:
                    pods:
                      type: integer
                      description: How many members are missing.
                      format: int32
                      minimum: 0
                      maximum: 2147483647
                    requests:
                      type: object
                      description: What each of them asks for.
                      additionalProperties:
                        type: string
                    nodes:
                      type: array
                      description: Where room is held, one entry for each member.
                      items:
                        type: string
                    priority:
                      type: integer
                      description: Pods of a higher priority may take the room.
                    until:
                      type: string
                      description: When the hold ends. Unset for a later stage.
                      format: date-time
              restarts:
                type: object
                description: Set once the scheduler has restarted the gang to recover it.
                properties:
                  count:
                    type: integer
                    description: How many there have been in a row.
                    format: int32
                    minimum: 0
                    maximum: 2147483647
                  time:
                    type: string
                    description: When the latest began.
                    format: date-time
                  age:
                    type: string
                    description: The gang queues as if it had been created then.
                    format: date-time
              lost:
                type: object
                description: Set while a gang that has run lacks members.
                properties:
                  pods:
                    type: integer
                    description: Members that were bound and have not been replaced.
                    format: int32
                    minimum: 0
                    maximum: 2147483647
                  evicted:
                    type: boolean
                    description: Whether the scheduler evicted them, and so holds no room for them.
              pending:
                type: integer
                description: Members that wait for a node.
                format: int32
                minimum: 0
                maximum: 2147483647
              succeeded:
                type: integer
                description: Members of the present run that have succeeded, deleted since or not.
                format: int32
                minimum: 0
                maximum: 2147483647
              run:
                type: string
                description: 'The run that succeeded counts for: a controller and its restart attempt.'
