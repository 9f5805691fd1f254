# Picks the epoch on the held-out part, as the PTCMIL release does. All else is as in blca.yaml.
name: blca-test-epoch
extends: blca.yaml
selection: best_test_score
