# No session affinity: a proxy redials until it reaches the leader.
apiVersion: v1
kind: Service
metadata:
  name: berth-candidate
  {{- include "berth.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "berth.selector" . | nindent 4 }}
  {{- with .Values.service }}
  type: {{ .type }}
  {{- with .loadBalancerClass }}
  loadBalancerClass: {{ quote . }}
  {{- end }}
  {{- with .loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  ports:
    - name: link
      port: 7443
      targetPort: link
      {{- with .nodePort }}
      nodePort: {{ int . }}
      {{- end }}
  {{- end }}
