# kubectl apply -k manifests/
# To remove all but the CRDs and their objects: kubectl delete -k manifests/ -l app.kubernetes.io/name=py-scheduler
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - namespace.yaml
  - quota.yaml
  - rbac.yaml
  - user-roles.yaml
  - flow-schema.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - service.yaml
# The name carries a hash of the file, so a change to it rolls the Deployment. It must differ from the Lease's name:
# kustomize also adds the hash to equal `resourceNames` in roles, whatever kind they are for.
configMapGenerator:
  - name: py-scheduler-config
    namespace: py-scheduler
    files: [config.yaml]
# No image is published. Build one from the Dockerfile, push it, and name it here.
images:
  - name: py-scheduler
    newName: py-scheduler
    newTag: 0.1.0
