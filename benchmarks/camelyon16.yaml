# Camelyon16: metastases in lymph nodes. All five folds test on the challenge's official test set.
# No features are public: extract them yourself, and keep the encoders that you have.
name: camelyon16
task: classification
data:
  root: ../data
  source: sources/camelyon16.json
  features: {CTransPath: camelyon16/features/ctranspath, UNI: camelyon16/features/uni}
  labels: camelyon16/labels.csv
  classes: [normal, tumor]
  patient: none
  allow_missing: 1  # test_075 is in the splits but not in the table
splits: {files: camelyon16/splits}
seeds: [0]
reference: ptcmil
quoted: quoted/camelyon16.csv
aggregators:
  - mean
  - abmil
  - dsmil
  - clam_sb
  - dtfd
  - transmil
  - ilra
  - panther
  - mambamil
  - dgrmil
  - {name: ptcmil, clusters: 7, alpha: 0.1}
