# Counts each day's reports, and writes the estimates as Parquet.
pipeline:
  type: chain
  transforms:
    - type: ReadReports
      config: {files: "reports/*.avro", spec: spec.json}
    - type: EstimateFrequencies
      config: {spec: spec.json, windows: {size: 1d}}
    - type: ToRows
    - type: WindowInto
      windowing: {type: global}
    - type: WriteToParquet
      config: {path: daily}

providers:
  - include: provider.yaml

options:
  runner: FnApiRunner
