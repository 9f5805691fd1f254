# TCGA breast cancer: survival, on the paper's five folds, which share no site.
# The public features are HIPT's regions, not the paper's patches.
name: brca
task: survival
data:
  root: ../data
  source: sources/tcga_brca.json
  features: tcga_brca/features/hipt
  labels: tcga_brca/labels.csv
  time: survival_days
  censored: censorship  # 1 means that no event was observed
  patient: tcga_barcode
  allow_missing: 110  # 90 slides without HIPT features, 20 without an outcome
splits: {files: tcga_brca/splits}  # they list patients, and their val column is the test part
seeds: [0]
reference: ptcmil
quoted: quoted/brca.csv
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
