{{- define "berth-proxy.uninstall" -}}
args: [--wait-seconds={{ int .Values.uninstall.waitSeconds }}]
seconds: {{ int .Values.uninstall.waitSeconds }}
secrets: [berth-proxy-webhook]
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch, delete]}
{{- end -}}
{{ include "berth.uninstall" (list . (include "berth-proxy.uninstall" . | fromYaml)) }}
