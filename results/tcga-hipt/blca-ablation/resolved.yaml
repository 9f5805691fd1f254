task: survival
data:
  root: ../../../data
  features:
    hipt: tcga_blca/features/hipt
  labels:
  - tcga_blca/labels.csv
  time: survival_days
  censored: censorship
  patient: tcga_barcode
  allow_missing: 3
splits:
  files: tcga_blca/splits
name: blca-ablation-capped
seeds:
- 0
train:
  epochs: 5
aggregators:
- name: ptcmil
  label: no clustering
  clustering: false
- name: ptcmil
  label: no merging
  alpha: 0.2
  merging: false
- name: ptcmil
  label: prototypes only
  alpha: 0.2
  pooling: prototypes
- name: ptcmil
  label: class token only
  alpha: 0.2
  pooling: class_token
- name: ptcmil
  label: ptcmil
  alpha: 0.2
reuse:
- blca-capped
reference: ptcmil
notes:
- The features are HIPT's regions, not the PTCMIL paper's patches, so these scores
  are not comparable with its tables.
