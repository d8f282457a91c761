{{ include "berth.deployment" . }}
      containers:
        - name: candidate
          command: [berth-candidate]
          args: {{- include "berth.args" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: link, containerPort: 7443}
          env: {{- include "berth.env" . | nindent 12 }}
          volumeMounts: {{- include "berth.mounts" . | nindent 12 }}
          {{- include "berth.container" . | nindent 10 }}
          {{- include "berth.probes" . | nindent 10 }}
      volumes: {{- include "berth.volumes" . | nindent 8 }}
---
{{ include "berth.companions" . }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
{{ include "berth.networkPolicy" (list $ (dict "http" .metricsFrom "link" .linkFrom)) }}
{{- end }}
{{- end }}
