# Needs no data: the cohort is simulated, and the same on every run.
# A small lesion decides the label, so attention finds what a mean dilutes.
name: demo
task: classification
data:
  simulated: {patients: 300}
  features: {simulated: features}
  labels: labels.csv
  classes: [normal, tumour]
  patient: patient
  site: site
splits: {folds: 3}
train: {epochs: 6}
aggregators: [mean, max, abmil, ptcmil]
