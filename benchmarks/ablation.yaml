# The five rows of the paper's Table 4. Not a benchmark by itself: list it after a cohort's file under `extends`.
aggregators:
  - {name: ptcmil, label: no clustering, clustering: false}
  - {name: ptcmil, label: no merging, alpha: 0.2, merging: false}
  - {name: ptcmil, label: prototypes only, alpha: 0.2, pooling: prototypes}
  - {name: ptcmil, label: class token only, alpha: 0.2, pooling: class_token}
  - {name: ptcmil, alpha: 0.2}
