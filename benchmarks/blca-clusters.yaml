# The paper's Figure 3, on BLCA: PTCMIL with 3 to 9 clusters, against the baselines.
name: blca-clusters
extends: blca.yaml
reuse: blca  # the baselines, if results/blca has them
aggregators:
  # By default there are as many heads as clusters, and a sweep would change two things at once.
  ptcmil: {heads: 5, clusters: {grid: [3, 4, 5, 6, 7, 8, 9]}}
reference: ptcmil (clusters=5)
