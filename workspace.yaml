load_from:
  - python_module: sinhala_assets.definitions
