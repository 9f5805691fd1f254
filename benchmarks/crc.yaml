# TCGA colorectal cancer: survival, on the paper's five folds, which share no site.
# The public features are HIPT's regions, not the paper's patches.
name: crc
task: survival
data:
  root: ../data
  source: sources/tcga_crc.json
  features: tcga_crc/features/hipt
  labels: tcga_crc/labels.csv
  time: survival_days
  censored: censorship  # 1 means that no event was observed
  patient: tcga_barcode
  allow_missing: 33  # 11 slides without HIPT features, 20 without an outcome, 2 split ids without a row
splits: {files: tcga_crc/splits}  # they list patients, and their val column is the test part
seeds: [0]
reference: ptcmil
quoted: quoted/crc.csv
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
