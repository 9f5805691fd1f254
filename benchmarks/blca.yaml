# TCGA bladder cancer: survival, on the paper's five folds, which share no site.
# The public features are HIPT's regions, not the paper's patches.
name: blca
task: survival
data:
  root: ../data
  source: sources/tcga_blca.json
  features: tcga_blca/features/hipt
  labels: tcga_blca/labels.csv
  time: survival_days
  censored: censorship  # 1 means that no event was observed
  patient: tcga_barcode
  allow_missing: 3  # slides without HIPT features
splits: {files: tcga_blca/splits}  # they list patients, and their val column is the test part
seeds: [0]
reference: ptcmil
quoted: quoted/blca.csv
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
