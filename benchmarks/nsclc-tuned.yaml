# Each fold picks PTCMIL's number of clusters, and every method's learning rate, by validation loss.
name: nsclc-tuned
extends: nsclc.yaml
reuse: [nsclc, nsclc-clusters]
train: {lr: {tune: [1e-4, 2e-4, 5e-4]}}
aggregators:
  ptcmil: {heads: 5, clusters: {tune: [3, 5, 7, 9]}}
