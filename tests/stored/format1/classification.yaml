task: classification
data: {features: features, labels: labels.csv, patient: patient, standardize: true}
splits: {folds: 2}
train: {epochs: 2, lr: 0.01}
aggregators: [{name: ptcmil, width: 8, clusters: 2, landmarks: 4}]
