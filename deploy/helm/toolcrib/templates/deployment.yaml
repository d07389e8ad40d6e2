{{- if and (gt (int .Values.replicas) 1) (not .Values.cluster.secret) }}
{{- fail "More than one replica needs `cluster.secret`, or sessions and limits would differ between them." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "toolcrib.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if and .Values.stateClaim (not .Values.cluster.secret) }}
  # The claim may fit only one node at a time.
  strategy: { type: Recreate }
  {{- else }}
  strategy: { type: RollingUpdate, rollingUpdate: { maxUnavailable: 0 } }
  {{- end }}
  selector:
    matchLabels: {{ include "toolcrib.labels" . }}
  template:
    metadata:
      labels: {{ include "toolcrib.labels" . }}
      # A changed config rolls the pod.
      annotations: {{ merge (dict "checksum/config" (sha256sum .Values.config)) .Values.podAnnotations | toJson }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: toolcrib
          image: "{{ required "Set `image.repository`." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          env:
            - { name: TOOLCRIB__SERVER__ALLOWED_HOSTS, value: {{ include "toolcrib.hosts" . | quote }} }
            {{- with .Values.cluster.secret }}
            - { name: TOOLCRIB__CLUSTER__LISTEN, value: "0.0.0.0:8753" }
            - name: TOOLCRIB__CLUSTER__REDIS_URL
              valueFrom: { secretKeyRef: { name: {{ quote . }}, key: redis_url } }
            - name: TOOLCRIB__CLUSTER__SECRET
              valueFrom: { secretKeyRef: { name: {{ quote . }}, key: secret } }
            - name: TOOLCRIB__CLUSTER__OTHER_SECRETS
              valueFrom: { secretKeyRef: { name: {{ quote . }}, key: other_secrets, optional: true } }
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.envSecret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          ports:
            - { name: http, containerPort: 8750 }
            - { name: admin, containerPort: 8751 }
            {{- if .Values.cluster.secret }}
            - { name: tcp-replicas, containerPort: 8753 }
            {{- end }}
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/toolcrib, readOnly: true }
            - { name: state, mountPath: /var/lib/toolcrib }
            - { name: tmp, mountPath: /tmp }
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ include "toolcrib.name" . }} }
        - name: state
          {{- with .Values.stateClaim }}
          persistentVolumeClaim: { claimName: {{ quote . }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
