# For `dagster dev` and `dagster asset materialize` from this folder with no DAGSTER_HOME set.
# It points at the history that `sinhala-assets run` and `ui` keep; without base_dir it would be lost on exit.
storage:
  sqlite:
    base_dir: data/dagster
compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config:
    base_dir: data/dagster/storage
telemetry:
  enabled: false
retention:
  sensor:
    purge_after_days:
      skipped: 7
      failure: 30
