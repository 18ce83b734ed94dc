# What TestMigratingPage migrates. As by default, each policy would delete its objects when it is deleted.
apiVersion: v1
kind: Secret
metadata: {name: pull, namespace: default}
stringData: {token: old}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: add-defaults}
spec:
  rules:
  - name: settings
    match: &teams {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {team: "on"}}}}]}
    generate:
      apiVersion: v1
      kind: ConfigMap
      name: defaults
      namespace: "{{request.object.metadata.name}}"
      synchronize: true
      generateExisting: true
      data: {data: {from: legacy}}
  - name: access
    match: *teams
    generate:
      apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      name: access
      namespace: "{{request.object.metadata.name}}"
      synchronize: true
      generateExisting: true
      data:
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
        subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: ada}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: pull-secret}
spec:
  rules:
  - name: clone
    match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {storage: "on"}}}}]}
    generate:
      apiVersion: v1
      kind: Secret
      name: pull
      namespace: "{{request.object.metadata.name}}"
      synchronize: true
      generateExisting: true
      clone: {namespace: default, name: pull}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: add-disk}
spec:
  rules:
  - name: disk
    match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {storage: "on"}}}}]}
    generate:
      apiVersion: v1
      kind: PersistentVolumeClaim
      name: data
      namespace: "{{request.object.metadata.name}}"
      synchronize: true
      generateExisting: true
      data: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
