#!/usr/bin/env bash
# Runs the end-to-end tests against the scheduler that is deployed in a throwaway cluster, and leaves its nodes cordoned.
# Usage: suite.sh KUBECONFIG [pytest's arguments]
set -euo pipefail
KUBECONFIG="$(realpath "$1")"
export KUBECONFIG
shift
cd "$(dirname "$0")/../.."

# A DaemonSet's pods would take room on the simulated nodes.
kubectl label nodes --all --overwrite real-node=true
for daemons in $(kubectl --namespace kube-system get daemonsets --output name); do
  kubectl --namespace kube-system patch "$daemons" --patch '{"spec":{"template":{"spec":{"nodeSelector":{"real-node":"true"}}}}}'
done
kubectl cordon --selector real-node=true
"${PYTHON:-.venv/bin/python}" -m pytest -q tests/e2e --deployed="$KUBECONFIG" "$@"
