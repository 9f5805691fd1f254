# The paper's Table 3: train on NSCLC, then adapt on 20 slides of Camelyon16.
# Both cohorts need features of one encoder. For another target: --set fewshot.target=benchmarks/rcc.yaml
name: nsclc-to-camelyon16
extends: nsclc.yaml
reuse: nsclc
quoted: null
fewshot:
  target:
    extends: camelyon16.yaml
    data: {features: camelyon16/features/hipt}
  shots: 20
  draws: 1
