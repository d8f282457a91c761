{{ include "berth.linkService" . }}
