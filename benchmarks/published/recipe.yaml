# What the PTCMIL paper and its release do for every cohort, where milbench's defaults differ.
# Not a benchmark by itself: the files beside it extend it.
train: {lr: 2e-4, weight_decay: 1e-5, schedule: cosine, schedule_unit: epoch, warmup: 0, min_lr: 5e-6}
aggregators:
  dsmil: {form: 2021, objective: averaged_ce}
  dtfd: {pseudo_bags: 5}
  transmil: {width: 384}
  ilra: {layer_norm: false}
notes: "AS PUBLISHED: the paper's split files, its variants of the baselines, and its learning rate and schedule for all."
