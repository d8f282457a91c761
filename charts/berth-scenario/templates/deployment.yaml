apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-scenario
  namespace: {{ .Release.Namespace | quote }}
  labels: &labels {app.kubernetes.io/name: berth-scenario, app.kubernetes.io/part-of: berth}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: berth-scenario}
  template:
    metadata:
      labels: *labels
      annotations: {berth.dev/elect: "false"}
    spec:
      serviceAccountName: berth-scenario
      enableServiceLinks: false
      # It cleans up before it ends.
      terminationGracePeriodSeconds: 300
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: controller
          {{- with .Values.image }}
          image: {{ print .repository ":" (.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          command: [berthctl, scenario, controller]
          args:
            - --in-cluster
            - --results=/results
            - {{ print "--step-timeout=" .Values.stepTimeout | quote }}
            {{- if .Values.kubeconfigSecret }}
            - --kubeconfig=/etc/berth/targets/kubeconfig
            {{- end }}
            {{- range $name, $context := .Values.clusters }}
            - {{ print "--cluster=" $name "=" $context | quote }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: results, mountPath: /results}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.kubeconfigSecret }}
            - {name: targets, mountPath: /etc/berth/targets, readOnly: true}
            {{- end }}
      volumes:
        - name: results
          {{- with .Values.resultsClaim }}
          persistentVolumeClaim: {claimName: {{ quote . }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- with .Values.kubeconfigSecret }}
        - name: targets
          secret: {secretName: {{ quote . }}}
        {{- end }}
