# The cheap methods, with each test part's sites kept out of training.
name: nsclc-sites
extends: nsclc.yaml
splits: {folds: 5, by: site}
reference: abmil
aggregators: [mean, abmil, dsmil, {name: clam_sb, subtyping: true}, panther]
