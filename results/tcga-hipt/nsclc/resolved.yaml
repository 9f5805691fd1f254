task: classification
data:
  root: ../../../data
  features:
    hipt: tcga_nsclc/features/hipt
  labels:
  - tcga_nsclc/labels.csv
  classes:
  - LUAD
  - LUSC
  patient: tcga_barcode
  allow_missing: 43
splits:
  folds: 5
  by: patient
name: nsclc-capped
seeds:
- 0
aggregators:
- name: mean
  label: mean
- name: abmil
  label: abmil
- name: dsmil
  label: dsmil
- name: clam_sb
  label: clam_sb
  subtyping: true
- name: dtfd
  label: dtfd
  train:
    epochs: 20
- name: transmil
  label: transmil
  train:
    epochs: 5
- name: ilra
  label: ilra
  train:
    epochs: 5
- name: panther
  label: panther
- name: mambamil
  label: mambamil
  train:
    epochs: 5
- name: dgrmil
  label: dgrmil
  train:
    epochs: 5
- name: ptcmil
  label: ptcmil
  train:
    epochs: 5
  clusters: 5
  alpha: 0.2
reference: ptcmil
notes:
- The features are HIPT's regions, not the PTCMIL paper's patches, so these scores
  are not comparable with its tables.
