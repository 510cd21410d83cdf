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

docker build --tag "$image" .
kind create cluster --name "$name" --config tests/kind/cluster.yaml --wait 3m
kind load docker-image "$image" --name "$name"
kubectl apply -f crds/
kubectl apply -k manifests/
kubectl --namespace py-scheduler rollout status deployment/py-scheduler --timeout=5m
IMAGE="$image" .venv/bin/pytest -q tests/kind/deployed.py
tests/kind/suite.sh "$KUBECONFIG"

logs="$(kubectl --namespace py-scheduler logs --selector app.kubernetes.io/name=py-scheduler --tail=-1)"
if grep -E '"level": ?"error"' <<<"$logs"; then
  echo "The scheduler logged the errors above." >&2
  exit 1
fi
