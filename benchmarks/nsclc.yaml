# TCGA lung cancer: adenocarcinoma against squamous cell carcinoma.
# The public features are HIPT's regions, not the paper's CTransPath or UNI patches. For those, write
#   features: {CTransPath: tcga_nsclc/features/ctranspath, UNI: tcga_nsclc/features/uni}
name: nsclc
task: classification
data:
  root: ../data
  source: sources/tcga_nsclc.json
  features: tcga_nsclc/features/hipt
  labels: tcga_nsclc/labels.csv
  classes: [LUAD, LUSC]
  patient: tcga_barcode  # the table's case_id is a row number
  allow_missing: 43      # slides without HIPT features
splits: {folds: 5, by: patient}  # the paper's split files share patients between parts
seeds: [0]
reference: ptcmil
quoted: quoted/nsclc.csv
aggregators:
  - mean
  - abmil
  - dsmil
  - {name: clam_sb, subtyping: true}
  - dtfd
  - transmil
  - ilra
  - panther
  - mambamil
  - dgrmil
  - {name: ptcmil, clusters: 5, alpha: 0.2}
