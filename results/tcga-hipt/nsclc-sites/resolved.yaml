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
  by: site
name: nsclc-sites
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
- name: panther
  label: panther
reference: abmil
notes:
- The features are HIPT's regions, not the PTCMIL paper's patches, so these scores
  are not comparable with its tables.
