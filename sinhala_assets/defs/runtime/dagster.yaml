# The instance of `sinhala-assets run` and `ui`, copied once into DATA_DIR/dagster.
telemetry:
  enabled: false
retention:
  sensor:
    purge_after_days:
      skipped: 7
      failure: 30
