{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "toolcrib.metadata" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ include "toolcrib.labels" . }}
{{- end }}
