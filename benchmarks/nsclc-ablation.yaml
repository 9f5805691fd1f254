# The paper's Table 4 on NSCLC.
name: nsclc-ablation
extends: [nsclc.yaml, ablation.yaml]
reuse: nsclc
