# TCGA lung adenocarcinoma: survival, on the paper's five folds, which share no site.
# The public features are HIPT's regions, not the paper's patches.
name: luad
task: survival
data:
  root: ../data
  source: sources/tcga_luad.json
  features: tcga_luad/features/hipt
  labels: tcga_luad/labels.csv
  time: survival_days
  censored: censorship  # 1 means that no event was observed
  patient: tcga_barcode
  allow_missing: 58  # 14 slides without HIPT features, 44 without a flag
splits: {files: tcga_luad/splits}  # they list patients, and their val column is the test part
seeds: [0]
reference: ptcmil
quoted: quoted/luad.csv
aggregators:
  - mean
  - abmil
  - dsmil
  - clam_mb
  - dtfd
  - transmil
  - ilra
  - panther
  - mambamil
  - dgrmil
  - {name: ptcmil, clusters: 5, alpha: 0.2}
