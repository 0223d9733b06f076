# For `dagster-celery worker start -y`. It must name the broker that sinhala_assets.cluster uses.
execution:
  celery:
    broker:
      env: SINHALA_ASSETS_BROKER_URL
    backend:
      env: SINHALA_ASSETS_BROKER_URL
