apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gateway.yaml, redis.yaml]
images:
  - {name: weir, newName: registry.example.com/weir} # yours, built from the Dockerfile
configMapGenerator:
  - name: weir-rules
    files: [weir.yaml]
    options: {disableNameSuffixHash: true} # so that an edit reloads, and restarts nothing
