image:
  # Build the Dockerfile and push it to your registry. Stdio servers need its `runtimes` target.
  repository: ""
  tag: "" # default: the chart's appVersion
  pullSecrets: []

# The text of config.toml, with your upstreams and [auth]. Try `--set-file config=config.toml`.
# The chart sets server.listen, admin.listen and server.allowed_hosts.
config: ""
# The text of toolcrib.lock, which pins the tools. Try `--set-file lock=toolcrib.lock`.
lock: ""
# A Secret whose entries become environment variables, for ${VARIABLES} in the config.
envSecret: ""
env: []

# Names that clients use, besides the Service's own and that of server.public_url.
allowedHosts: []

# More than one needs `cluster.secret`.
replicas: 1
cluster:
  # A Secret with the entries `redis_url` and `secret`, and `other_secrets` while that is being changed.
  secret: ""

# Holds the sealing key, upstream logins and callers' folders. Without a claim they last as long as the pod.
stateClaim: ""

ingress:
  host: "" # none if empty
  className: ""
  tlsSecret: ""
  annotations: {}

# Needs the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

resources:
  requests: { cpu: 100m, memory: 128Mi }
  limits: { memory: 1Gi }

podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8751"
volumes: [] # for skills, certificates or files
volumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
