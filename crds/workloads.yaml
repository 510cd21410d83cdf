# Written by `make crds` from operator/py_scheduler/kube/schema.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.scheduling.py-scheduler.io
  annotations:
    py-scheduler.io/schema-revision: '2'
spec:
  group: scheduling.py-scheduler.io
  scope: Namespaced
  names:
    kind: Workload
    listKind: WorkloadList
    plural: workloads
    singular: workload
    shortNames:
    - pywl
    categories:
    - py-scheduler
  versions:
  - name: v1alpha3
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Controller
      type: string
      jsonPath: .spec.controllerRef.kind
    - name: Owner
      type: string
      jsonPath: .spec.controllerRef.name
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: The templates from which a workload's groups are made.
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
            description: A tree of templates, at most 4 levels deep. Only the minimums may be changed.
            properties:
              controllerRef:
                type: object
                description: The object that this Workload belongs to. For display only.
                required:
                - kind
                - name
                properties:
                  apiGroup:
                    type: string
                    description: Its API group; empty for the core group.
                    maxLength: 253
                  kind:
                    type: string
                    description: Its kind.
                    minLength: 1
                    maxLength: 63
                  name:
                    type: string
                    description: Its name.
                    minLength: 1
                    maxLength: 253
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable
              podGroupTemplates:
                type: array
                description: Templates of leaves, the groups that pods join.
                minItems: 1
                maxItems: 8
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  type: object
                  description: The template of a PodGroup.
                  required:
                  - name
                  - schedulingPolicy
                  properties:
                    name:
                      type: string
                      description: The template's name, unique in the Workload.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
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
                      description: On a root, the priority that the tree's unbound pods must have. Unset, the lowest of theirs
                        counts.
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
                      description: Devices that the members share. The pods must name the claim too. A group with a template
                        waits.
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
                x-kubernetes-validations:
                - rule: self.size() == oldSelf.size() && self.all(t, oldSelf.exists(o, o.name == t.name))
                  message: templates cannot be added, removed or renamed
              compositePodGroupTemplates:
                type: array
                description: Templates of composites, the groups of groups.
                minItems: 1
                maxItems: 8
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  type: object
                  description: The template of a CompositePodGroup.
                  required:
                  - name
                  - schedulingPolicy
                  properties:
                    name:
                      type: string
                      description: The template's name, unique in the Workload.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    schedulingPolicy:
                      type: object
                      description: 'How the child groups are placed: exactly one of basic and gang.'
                      properties:
                        basic:
                          type: object
                          description: Place the child groups independently of each other.
                        gang:
                          type: object
                          description: Bind nothing until at least minGroupCount child groups fit.
                          required:
                          - minGroupCount
                          properties:
                            minGroupCount:
                              type: integer
                              description: How many child groups must be placed together. It may be changed at any time.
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
                          description: Each child may be preempted on its own.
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
                      description: On a root, the priority that the tree's unbound pods must have. Unset, the lowest of theirs
                        counts.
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
                    podGroupTemplates:
                      type: array
                      description: Templates of leaves, the groups that pods join.
                      minItems: 1
                      maxItems: 8
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                      items:
                        type: object
                        description: The template of a PodGroup.
                        required:
                        - name
                        - schedulingPolicy
                        properties:
                          name:
                            type: string
                            description: The template's name, unique in the Workload.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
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
                                description: Keeps every pod below this group on nodes with one value of a label, inside the
                                  parent's domain. Nodes without the label are not used. At most one.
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
                                description: Levels to keep the pods within if they fit, narrowest first. They never block
                                  the group. At most 4.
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
                            description: On a root, the priority that the tree's unbound pods must have. Unset, the lowest
                              of theirs counts.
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
                            description: Devices that the members share. The pods must name the claim too. A group with a
                              template waits.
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
                      x-kubernetes-validations:
                      - rule: self.size() == oldSelf.size() && self.all(t, oldSelf.exists(o, o.name == t.name))
                        message: templates cannot be added, removed or renamed
                    compositePodGroupTemplates:
                      type: array
                      description: Templates of composites, the groups of groups.
                      minItems: 1
                      maxItems: 8
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                      items:
                        type: object
                        description: The template of a CompositePodGroup.
                        required:
                        - name
                        - schedulingPolicy
                        properties:
                          name:
                            type: string
                            description: The template's name, unique in the Workload.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          schedulingPolicy:
                            type: object
                            description: 'How the child groups are placed: exactly one of basic and gang.'
                            properties:
                              basic:
                                type: object
                                description: Place the child groups independently of each other.
                              gang:
                                type: object
                                description: Bind nothing until at least minGroupCount child groups fit.
                                required:
                                - minGroupCount
                                properties:
                                  minGroupCount:
                                    type: integer
                                    description: How many child groups must be placed together. It may be changed at any time.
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
                                description: Keeps every pod below this group on nodes with one value of a label, inside the
                                  parent's domain. Nodes without the label are not used. At most one.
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
                                description: Levels to keep the pods within if they fit, narrowest first. They never block
                                  the group. At most 4.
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
                                description: Each child may be preempted on its own.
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
                            description: On a root, the priority that the tree's unbound pods must have. Unset, the lowest
                              of theirs counts.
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
                          podGroupTemplates:
                            type: array
                            description: Templates of leaves, the groups that pods join.
                            minItems: 1
                            maxItems: 8
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                            items:
                              type: object
                              description: The template of a PodGroup.
                              required:
                              - name
                              - schedulingPolicy
                              properties:
                                name:
                                  type: string
                                  description: The template's name, unique in the Workload.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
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
                                      description: Keeps every pod below this group on nodes with one value of a label, inside
                                        the parent's domain. Nodes without the label are not used. At most one.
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
                                      description: Levels to keep the pods within if they fit, narrowest first. They never
                                        block the group. At most 4.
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
                                  description: On a root, the priority that the tree's unbound pods must have. Unset, the
                                    lowest of theirs counts.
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
                                  description: Devices that the members share. The pods must name the claim too. A group with
                                    a template waits.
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
                            x-kubernetes-validations:
                            - rule: self.size() == oldSelf.size() && self.all(t, oldSelf.exists(o, o.name == t.name))
                              message: templates cannot be added, removed or renamed
                          compositePodGroupTemplates:
                            type: array
                            description: Templates of composites, the groups of groups.
                            minItems: 1
                            maxItems: 8
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                            items:
                              type: object
                              description: The template of a CompositePodGroup.
                              required:
                              - name
                              - schedulingPolicy
                              properties:
                                name:
                                  type: string
                                  description: The template's name, unique in the Workload.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                schedulingPolicy:
                                  type: object
                                  description: 'How the child groups are placed: exactly one of basic and gang.'
                                  properties:
                                    basic:
                                      type: object
                                      description: Place the child groups independently of each other.
                                    gang:
                                      type: object
                                      description: Bind nothing until at least minGroupCount child groups fit.
                                      required:
                                      - minGroupCount
                                      properties:
                                        minGroupCount:
                                          type: integer
                                          description: How many child groups must be placed together. It may be changed at
                                            any time.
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
                                      description: Keeps every pod below this group on nodes with one value of a label, inside
                                        the parent's domain. Nodes without the label are not used. At most one.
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
                                      description: Levels to keep the pods within if they fit, narrowest first. They never
                                        block the group. At most 4.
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
                                      description: Each child may be preempted on its own.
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
                                  description: On a root, the priority that the tree's unbound pods must have. Unset, the
                                    lowest of theirs counts.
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
                                podGroupTemplates:
                                  type: array
                                  description: Templates of leaves, the groups that pods join.
                                  minItems: 1
                                  maxItems: 8
                                  x-kubernetes-list-type: map
                                  x-kubernetes-list-map-keys:
                                  - name
                                  items:
                                    type: object
                                    description: The template of a PodGroup.
                                    required:
                                    - name
                                    - schedulingPolicy
                                    properties:
                                      name:
                                        type: string
                                        description: The template's name, unique in the Workload.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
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
                                                description: How many pods must be placed together. It may be changed at any
                                                  time.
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
                                            description: Keeps every pod below this group on nodes with one value of a label,
                                              inside the parent's domain. Nodes without the label are not used. At most one.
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
                                            description: Levels to keep the pods within if they fit, narrowest first. They
                                              never block the group. At most 4.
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
                                        description: On a root, the priority that the tree's unbound pods must have. Unset,
                                          the lowest of theirs counts.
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
                                        description: Devices that the members share. The pods must name the claim too. A group
                                          with a template waits.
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
                                            message: exactly one of resourceClaimName and resourceClaimTemplateName must be
                                              set
                                        x-kubernetes-validations:
                                        - rule: self == oldSelf
                                          message: field is immutable
                                    x-kubernetes-validations:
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
                                  x-kubernetes-validations:
                                  - rule: self.size() == oldSelf.size() && self.all(t, oldSelf.exists(o, o.name == t.name))
                                    message: templates cannot be added, removed or renamed
                              x-kubernetes-validations:
                              - rule: has(self.podGroupTemplates)
                                message: a composite needs at least one child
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
                              - rule: has(self.podGroupTemplates) == has(oldSelf.podGroupTemplates)
                                message: podGroupTemplates is immutable
                            x-kubernetes-validations:
                            - rule: self.size() == oldSelf.size() && self.all(t, oldSelf.exists(o, o.name == t.name))
                              message: templates cannot be added, removed or renamed
                        x-kubernetes-validations:
                        - rule: has(self.podGroupTemplates) || has(self.compositePodGroupTemplates)
                          message: a composite needs at least one child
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
                        - rule: has(self.podGroupTemplates) == has(oldSelf.podGroupTemplates)
                          message: podGroupTemplates is immutable
                        - rule: has(self.compositePodGroupTemplates) == has(oldSelf.compositePodGroupTemplates)
                          message: compositePodGroupTemplates is immutable
                      x-kubernetes-validations:
                      - rule: self.size() == oldSelf.size() && self.all(t, oldSelf.exists(o, o.name == t.name))
                        message: templates cannot be added, removed or renamed
                  x-kubernetes-validations:
                  - rule: has(self.podGroupTemplates) || has(self.compositePodGroupTemplates)
                    message: a composite needs at least one child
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
                  - rule: has(self.podGroupTemplates) == has(oldSelf.podGroupTemplates)
                    message: podGroupTemplates is immutable
                  - rule: has(self.compositePodGroupTemplates) == has(oldSelf.compositePodGroupTemplates)
                    message: compositePodGroupTemplates is immutable
                x-kubernetes-validations:
                - rule: self.size() == oldSelf.size() && self.all(t, oldSelf.exists(o, o.name == t.name))
                  message: templates cannot be added, removed or renamed
            x-kubernetes-validations:
            - rule: has(self.podGroupTemplates) != has(self.compositePodGroupTemplates)
              message: exactly one of podGroupTemplates and compositePodGroupTemplates must be set
            - rule: has(self.controllerRef) == has(oldSelf.controllerRef)
              message: controllerRef is immutable
            - rule: has(self.podGroupTemplates) == has(oldSelf.podGroupTemplates)
              message: podGroupTemplates is immutable
            - rule: has(self.compositePodGroupTemplates) == has(oldSelf.compositePodGroupTemplates)
              message: compositePodGroupTemplates is immutable
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !(has(self.compositePodGroupTemplates)
                && self.compositePodGroupTemplates.exists(b0, has(b0.podGroupTemplates) && b0.podGroupTemplates.exists(b1,
                a0.name == b1.name))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !(has(self.compositePodGroupTemplates)
                && self.compositePodGroupTemplates.exists(b0, has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1,
                a0.name == b1.name))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !(has(self.compositePodGroupTemplates)
                && self.compositePodGroupTemplates.exists(b0, has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1,
                has(b1.podGroupTemplates) && b1.podGroupTemplates.exists(b2, a0.name == b2.name)))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !(has(self.compositePodGroupTemplates)
                && self.compositePodGroupTemplates.exists(b0, has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1,
                has(b1.compositePodGroupTemplates) && b1.compositePodGroupTemplates.exists(b2, a0.name == b2.name)))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !(has(self.compositePodGroupTemplates)
                && self.compositePodGroupTemplates.exists(b0, has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1,
                has(b1.compositePodGroupTemplates) && b1.compositePodGroupTemplates.exists(b2, has(b2.podGroupTemplates) &&
                b2.podGroupTemplates.exists(b3, a0.name == b3.name))))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !has(a0.podGroupTemplates)
                || a0.podGroupTemplates.all(a1, has(self.compositePodGroupTemplates) && self.compositePodGroupTemplates.exists_one(b0,
                has(b0.podGroupTemplates) && b0.podGroupTemplates.exists(b1, a1.name == b1.name))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !has(a0.podGroupTemplates)
                || a0.podGroupTemplates.all(a1, !(has(self.compositePodGroupTemplates) && self.compositePodGroupTemplates.exists(b0,
                has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1, a1.name == b1.name)))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !has(a0.podGroupTemplates)
                || a0.podGroupTemplates.all(a1, !(has(self.compositePodGroupTemplates) && self.compositePodGroupTemplates.exists(b0,
                has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1, has(b1.podGroupTemplates) &&
                b1.podGroupTemplates.exists(b2, a1.name == b2.name))))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !has(a0.podGroupTemplates)
                || a0.podGroupTemplates.all(a1, !(has(self.compositePodGroupTemplates) && self.compositePodGroupTemplates.exists(b0,
                has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1, has(b1.compositePodGroupTemplates)
                && b1.compositePodGroupTemplates.exists(b2, a1.name == b2.name))))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !has(a0.compositePodGroupTemplates)
                || a0.compositePodGroupTemplates.all(a1, has(self.compositePodGroupTemplates) && self.compositePodGroupTemplates.exists_one(b0,
                has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1, a1.name == b1.name))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !has(a0.compositePodGroupTemplates)
                || a0.compositePodGroupTemplates.all(a1, !(has(self.compositePodGroupTemplates) && self.compositePodGroupTemplates.exists(b0,
                has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1, has(b1.podGroupTemplates) &&
                b1.podGroupTemplates.exists(b2, a1.name == b2.name))))))'
              message: template names must be unique in the Workload
            - rule: '!has(self.compositePodGroupTemplates) || self.compositePodGroupTemplates.all(a0, !has(a0.compositePodGroupTemplates)
                || a0.compositePodGroupTemplates.all(a1, !(has(self.compositePodGroupTemplates) && self.compositePodGroupTemplates.exists(b0,
                has(b0.compositePodGroupTemplates) && b0.compositePodGroupTemplates.exists(b1, has(b1.compositePodGroupTemplates)
                && b1.compositePodGroupTemplates.exists(b2, a1.name == b2.name))))))'
              message: template names must be unique in the Workload
