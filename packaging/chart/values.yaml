image:
  # Where you have pushed the image that packaging/build makes, such as registry.example.com/mcfgd.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# Such as [{name: my-registry}].
imagePullSecrets: []

node:
  # How many nodes upgrade, or uninstall, at a time: a number or a percentage.
  maxUnavailable: 1
  # Labels that a node needs in order to get the daemon. Narrow the pools' selectors to match.
  nodeSelector: {}

# Gives every node its own files back, and removes the daemon. Use it before `helm uninstall`.
uninstall: false
