task: survival
data:
  root: ../../../data
  features:
    hipt: tcga_luad/features/hipt
  labels:
  - tcga_luad/labels.csv
  time: survival_days
  censored: censorship
  patient: tcga_barcode
  allow_missing: 58
splits:
  files: tcga_luad/splits
name: luad-capped
seeds:
- 0
aggregators:
- name: mean
  label: mean
- name: abmil
  label: abmil
- name: dsmil
  label: dsmil
- name: clam_mb
  label: clam_mb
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
