{{ include "berth.deployment" . }}
      containers:
        - name: proxy
          command: [berth-proxy]
          args:
            - --webhook-listen=:9443
            {{- if .Values.logsAndExec.enabled }}
            - --kubelet-listen=:10250
            - --kubelet-ip=$(POD_IP)
            {{- if .Values.logsAndExec.approveCertificates }}
            - --kubelet-approve
            {{- end }}
            {{- end }}
            {{- include "berth.args" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
            - {name: link, containerPort: 7443}
            {{- if .Values.logsAndExec.enabled }}
            - {name: kubelet, containerPort: 10250}
            {{- end }}
          env: {{- include "berth.env" . | nindent 12 }}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          volumeMounts: {{- include "berth.mounts" . | nindent 12 }}
          {{- include "berth.container" . | nindent 10 }}
          {{- include "berth.probes" . | nindent 10 }}
      volumes: {{- include "berth.volumes" . | nindent 8 }}
---
{{ include "berth.companions" . }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
{{- $peers := dict "http" .metricsFrom "link" .linkFrom "webhook" .webhookFrom }}
{{- if $.Values.logsAndExec.enabled }}
{{- $_ := set $peers "kubelet" .kubeletFrom }}
{{- end }}
{{ include "berth.networkPolicy" (list $ $peers) }}
{{- end }}
{{- end }}
