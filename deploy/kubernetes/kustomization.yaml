# See "Kubernetes" in docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: berth
resources: [namespace.yaml, bus.yaml, api.yaml, scheduler.yaml, broker.yaml, host.yaml]
images:
  - {name: berth, newName: registry.example.com/berth, newTag: latest}
