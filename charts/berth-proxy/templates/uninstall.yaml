{{- define "berth-proxy.uninstall" -}}
args: [--wait-seconds={{ int .Values.uninstall.waitSeconds }}]
seconds: {{ int .Values.uninstall.waitSeconds }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [zzzzzzzz-berth-proxy]
    verbs: [delete]
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch, delete]}
{{- end -}}
{{ include "berth.uninstall" (list . (include "berth-proxy.uninstall" . | fromYaml)) }}
