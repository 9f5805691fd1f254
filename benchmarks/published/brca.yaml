name: brca-published
extends: [../brca.yaml, recipe.yaml, survival.yaml]
