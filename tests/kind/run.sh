#!/usr/bin/env bash
# Builds the image, deploys manifests/ to a new kind cluster, tests it there, and deletes the cluster.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! docker info >/dev/null 2>&1; then
  echo "make kind-test needs a running Docker engine, and found none. make test needs no Docker." >&2
  exit 1
fi
for program in kind kubectl; do
  command -v "$program" >/dev/null || { echo "make kind-test needs $program on PATH." >&2; exit 1; }
done

name="py-scheduler-$$"
image="py-scheduler:$(sed -n 's/^ *newTag: //p' manifests/kustomization.yaml)"
KUBECONFIG="$(mktemp)"
export KUBECONFIG
trap 'kind delete cluster --name "$name"; rm -f "$KUBECONFIG"' EXIT

check_replicas() {
  local replicas=(--namespace py-scheduler --selector app.kubernetes.io/name=py-scheduler) restarts logs
  restarts="$(kubectl get pods "${replicas[@]}" --output 'jsonpath={..restartCount}')"
  logs="$(kubectl logs "${replicas[@]}" --tail=-1)"
  if [[ "$restarts" == *[1-9]* ]]; then
    kubectl describe pods "${replicas[@]}"
    echo "A replica has restarted." >&2
    exit 1
  elif grep -E '^error: |"level":"error"' <<<"$logs"; then
    echo "A replica logged the errors above." >&2
    exit 1
  fi
}

docker build --tag "$image" .
kind create cluster --name "$name" --image "${KIND_IMAGE:-kindest/node:v1.34.3}" --config tests/kind/cluster.yaml --wait 3m
kind load docker-image "$image" --name "$name"
kubectl apply -k manifests/
kubectl --namespace py-scheduler rollout status deployment/py-scheduler --timeout=5m
export IMAGE="$image"
.venv/bin/pytest -q tests/kind/deployed.py -k "not standby"
check_replicas  # the next test deletes the leader, and its log with it
.venv/bin/pytest -q tests/kind/deployed.py -k standby
tests/kind/suite.sh "$KUBECONFIG"
check_replicas
