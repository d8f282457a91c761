{{- /* The namespaces that are enabled. One selector cannot say "either label". */ -}}
{{- define "berth-proxy.enabled.elect" -}}
matchLabels: {berth.dev/enabled: "true"}
{{- end -}}
{{- define "berth-proxy.enabled.elect-admiralty" -}}
matchLabels: {multicluster-scheduler: enabled}
matchExpressions:
  - {key: berth.dev/enabled, operator: NotIn, values: ["true", "false"]}
{{- end -}}

{{- define "berth-proxy.newPods" -}}
- {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
{{- end -}}
{{- define "berth-proxy.noDelegates" -}}
matchExpressions:
  - {key: berth.dev/source, operator: DoesNotExist}
{{- end -}}

{{- /* As proxy/webhook/election.py reads them: Berth's annotation, Admiralty's, then a label. */ -}}
{{- define "berth-proxy.asksForElection" -}}
- name: asks-for-election
  expression: >-
    object.spec.schedulerName != 'berth-proxy' && (has(object.metadata.annotations) &&
    object.metadata.annotations.exists(key,
      (key.lowerAscii() == 'berth.dev/elect' ||
        key.lowerAscii() == 'multicluster.admiralty.io/elect' &&
        !object.metadata.annotations.exists(own, own.lowerAscii() == 'berth.dev/elect')) &&
      !(object.metadata.annotations[key].trim().lowerAscii() in ['false', 'no', 'off', '0'])) ||
    has(object.metadata.labels) && 'berth.dev/elect' in object.metadata.labels &&
    !(object.metadata.labels['berth.dev/elect'].lowerAscii() in ['false', 'no', 'off', '0']) &&
    !(has(object.metadata.annotations) && object.metadata.annotations.exists(key,
      key.lowerAscii() in ['berth.dev/elect', 'multicluster.admiralty.io/elect'])))
{{- end -}}

{{- $ways := list "elect" "elect-admiralty" -}}
# Configurations are called in the order of their names, and one that was skipped is not called
# later. This name puts Berth after any webhook that may add the annotation.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zzzzzzzz-berth-proxy
webhooks:
  {{- range $ways }}
  - name: {{ . }}.berth.dev
    # The proxy writes the caBundle.
    clientConfig:
      {{- if $.Values.webhook.url }}
      url: {{ $.Values.webhook.url | quote }}
      {{- else }}
      service: {name: berth-proxy-webhook, namespace: {{ $.Release.Namespace | quote }}, port: 9443}
      {{- end }}
    rules: {{- include "berth-proxy.newPods" $ | nindent 6 }}
    namespaceSelector: {{- include (print "berth-proxy.enabled." .) $ | nindent 6 }}
    objectSelector: {{- include "berth-proxy.noDelegates" $ | nindent 6 }}
    matchConditions: {{- include "berth-proxy.asksForElection" $ | nindent 6 }}
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 10
    admissionReviewVersions: [v1]
  {{- end }}
---
# A pod that gets the annotation even later must not run here either.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-proxy-election
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: {{- include "berth-proxy.newPods" $ | nindent 6 }}
    objectSelector: {{- include "berth-proxy.noDelegates" $ | nindent 6 }}
  matchConditions: {{- include "berth-proxy.asksForElection" $ | nindent 4 }}
  validations:
    - expression: >-
        object.spec.schedulerName != 'default-scheduler' ||
        has(object.metadata.ownerReferences) &&
        object.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')
      message: >-
        the pod got its elect annotation after Berth's webhook had had its turn;
        have the webhook that adds it set schedulerName to berth-proxy instead
{{- range $ways }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-proxy-{{ . }}
spec:
  policyName: berth-proxy-election
  validationActions: [Deny]
  matchResources:
    namespaceSelector: {{- include (print "berth-proxy.enabled." .) $ | nindent 6 }}
{{- end }}
{{- if not .Values.webhook.url }}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-proxy-webhook
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    app.kubernetes.io/name: berth-proxy
  ports:
    - {name: webhook, port: 9443, targetPort: webhook}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-proxy-webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [zzzzzzzz-berth-proxy]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-proxy-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-proxy-webhook}
subjects:
  - {kind: ServiceAccount, name: berth-proxy, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-proxy-webhook
  namespace: {{ .Release.Namespace | quote }}
rules:
  # The proxy makes this Secret itself, so that rendering the chart gives the same each time.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-proxy-webhook]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-proxy-webhook
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-proxy-webhook}
subjects:
  - {kind: ServiceAccount, name: berth-proxy, namespace: {{ .Release.Namespace | quote }}}
