# An external cohort with public data: how much of a bladder cancer model's risk carries over to lung cancer.
name: blca-external
extends: blca.yaml
reuse: blca
external:
  luad:
    source: sources/tcga_luad.json
    features: tcga_luad/features/hipt
    labels: tcga_luad/labels.csv
    time: survival_days
    censored: censorship
    allow_missing: 58
