{{ include "berth.deployment" . }}
      containers:
        - name: proxy
          command: [berth-proxy]
          args:
            - --webhook-listen=:9443
            {{- include "berth.args" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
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
{{ include "berth.networkPolicy" (list $ (dict "http" .metricsFrom "link" .linkFrom "webhook" .webhookFrom)) }}
{{- end }}
{{- end }}
