# Adapts the lung models on 20 kidney slides. docs/experiments.md says where those come from.
name: nsclc-to-rcc
extends: nsclc.yaml
reuse: nsclc-capped
fewshot: {target: ../rcc.yaml, shots: 20}
