task: survival
data: {features: features, labels: labels.csv, patient: patient, time: months, event: event}
splits: {folds: 2}
train: {epochs: 2, lr: 0.01}
aggregators: [{name: abmil, embed_dim: 4, attention_dim: 2}]
