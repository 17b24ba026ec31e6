{{- /* Mistakes that values.schema.json could refuse, but not explain. */}}
{{- range $name, $_ := .Values.env }}
  {{- if regexMatch "^(DATABASE_URL|MESHWRIGHT_(ADMIN_TOKEN|ENCRYPTION_KEY)(_FILE)?)$" $name }}
    {{- fail (printf "env.%s: put it in a Secret, and name that under `secrets`" $name) }}
  {{- else if has $name (list "PGPASSWORD" "AWS_SECRET_ACCESS_KEY" "AWS_SESSION_TOKEN") }}
    {{- fail (printf "env.%s: put it in a Secret, and name that in `envFromSecrets`" $name) }}
  {{- else if regexMatch "^MESHWRIGHT_(LISTEN|DATA_DIR|CONFIG|TLS_CERT|TLS_KEY)$" $name }}
    {{- fail (printf "env.%s: the chart sets it; see `listenAddress`, `config` and `tls`" $name) }}
  {{- end }}
{{- end }}
{{- if and .Values.config.text .Values.config.secretName }}
  {{- fail "config: give `text` or `secretName`, not both" }}
{{- end }}
