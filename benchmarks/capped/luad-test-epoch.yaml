# Picks the epoch on the held-out part, as the PTCMIL release does. All else is as in luad.yaml.
name: luad-test-epoch
extends: luad.yaml
selection: best_test_score
