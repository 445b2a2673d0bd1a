# What reads the nodes or other users' files, to add to everything.yaml. The namespace must allow `privileged` pods.
hostAgent:
  nvidia: {enabled: true}
  enabled: true
  readAllUsers: true
  dataDisk: /scratch
  nodeSelector: {example.org/compute: "true"}
  tolerations: [{operator: Exists}]
slurmProfiles: {readAllUsers: true}
gpuImport: {readAllUsers: true}
