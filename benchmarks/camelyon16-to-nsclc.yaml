# The paper's Table 3: train on Camelyon16, then adapt on 20 slides of NSCLC.
name: camelyon16-to-nsclc
extends: camelyon16.yaml
reuse: camelyon16
quoted: null
fewshot:
  target:
    extends: nsclc.yaml
    data:
      features: {CTransPath: tcga_nsclc/features/ctranspath, UNI: tcga_nsclc/features/uni}
  shots: 20
  draws: 1
