# The release's survival protocol. Not a benchmark by itself: the files beside it extend it.
selection: best_test_score
train: {epochs: 20, accumulate: 32, patience: null}
aggregators:
  clam_mb: {embed_dim: 256, attention_dim: 256, instance_loss: none}
