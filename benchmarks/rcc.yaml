# TCGA kidney cancer: three subtypes. Not one of the paper's cohorts; docs/experiments.md says where to get it.
name: rcc
extends: nsclc.yaml
data:
  source: null
  features: tcga_rcc/features/hipt
  labels: tcga_rcc/labels.csv
  classes: [CCRCC, PRCC, CHRCC]
  allow_missing: 0
quoted: null
