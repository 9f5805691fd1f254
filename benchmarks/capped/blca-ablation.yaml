name: blca-ablation-capped
extends: [blca.yaml, ../ablation.yaml]
reuse: blca-capped
train: {epochs: 5}
