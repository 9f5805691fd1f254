# PANDA: ISUP grades of prostate biopsies, on the single split that the paper takes from the challenge.
# No features are public: extract them yourself, and keep the encoders that you have.
name: panda
task: grading
data:
  root: ../data
  source: sources/panda.json
  features: {CTransPath: panda/features/ctranspath, UNI: panda/features/uni}
  labels: panda/labels.csv
  classes: [0, 1, 2, 3, 4, 5]
  patient: none  # the challenge published no patient ids
  site: data_provider
  allow_missing: 1  # one id of the split is not in the table
splits: {files: panda/splits}
seeds: [0]
reference: ptcmil
quoted: quoted/panda.csv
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
  - {name: ptcmil, clusters: 5, alpha: 0.1}
