apiVersion: v1
kind: ConfigMap
{{ include "toolcrib.metadata" . }}
data:
  config.toml: {{ required "Set `config` to the text of a config.toml." .Values.config | toJson }}
  {{- with .Values.lock }}
  toolcrib.lock: {{ toJson . }}
  {{- end }}
