# An instance on PostgreSQL. Copy it into DAGSTER_HOME, a folder that every machine sees at the same path.
storage:
  postgres:
    postgres_url:
      env: SINHALA_ASSETS_POSTGRES_URL
telemetry:
  enabled: false
retention:
  sensor:
    purge_after_days:
      skipped: 7
      failure: 30
