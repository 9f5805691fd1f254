# The rows of the paper's Table 4, on BLCA.
name: blca-ablation
extends: [blca.yaml, ablation.yaml]
reuse: blca
