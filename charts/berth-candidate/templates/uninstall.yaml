{{- define "berth-candidate.uninstall" -}}
args: []
seconds: 20
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  - {apiGroups: [berth.dev], resources: [anchors], resourceNames: [delegates], verbs: [list, patch]}
{{- end -}}
{{ include "berth.uninstall" (list . (include "berth-candidate.uninstall" . | fromYaml)) }}
