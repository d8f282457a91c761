{{- define "berth-proxy.proxy" -}}
{{- $kubelet := and .Values.logsAndExec.enabled (not .Share) -}}
{{ include "berth.deployment" . }}
      containers:
        - name: proxy
          command: [berth-proxy]
          args:
            {{- with .ShareArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
            {{- if not .Share }}
            - --webhook-listen=:9443
            {{- end }}
            {{- if $kubelet }}
            - --kubelet-listen=:10250
            - --kubelet-ip=$(POD_IP)
            {{- if .Values.logsAndExec.approveCertificates }}
            - --kubelet-approve
            {{- end }}
            {{- end }}
            {{- include "berth.args" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if not .Share }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
            - {name: link, containerPort: 7443}
            {{- if $kubelet }}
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
{{- $peers := dict "http" .metricsFrom "link" .linkFrom }}
{{- if not $.Share }}
{{- $_ := set $peers "webhook" .webhookFrom }}
{{- end }}
{{- if $kubelet }}
{{- $_ := set $peers "kubelet" .kubeletFrom }}
{{- end }}
{{ include "berth.networkPolicy" (list $ $peers) }}
{{- end }}
{{- end }}
{{- end -}}

{{- $owners := dict -}}
{{- range $name, $share := .Values.shares }}
{{- if $share }}
{{- $namespaces := toStrings $share.namespaces | sortAlpha }}
{{- range $namespaces }}
{{- if hasKey $owners . }}
{{- fail (printf "shares: namespace %s is in both %s and %s" . (get $owners .) $name) }}
{{- end }}
{{- $_ := set $owners . $name }}
{{- end }}
{{- $chart := dict "Name" (print $.Chart.Name "-share-" $name) "AppVersion" $.Chart.AppVersion }}
{{- $args := list (print "--share=" $name) (print "--namespaces=" (join "," $namespaces)) }}
{{- $root := dict "Chart" $chart "Values" $.Values "Release" $.Release }}
{{- $root = merge (dict "Daemon" $.Chart.Name "Share" $name "ShareArgs" $args) $root }}
{{ include "berth-proxy.proxy" $root }}
---
{{ include "berth.linkService" $root }}
---
{{- end }}
{{- end }}
{{- $main := dict "Chart" .Chart "Values" .Values "Release" .Release }}
{{- if gt (len $owners) 512 }}
{{- fail "shares: together they may have at most 512 namespaces" }}
{{- else if $owners }}
{{- $_ := set $main "ShareArgs" (list (print "--except-namespaces=" (keys $owners | sortAlpha | join ","))) }}
{{- end }}
{{ include "berth-proxy.proxy" $main }}
