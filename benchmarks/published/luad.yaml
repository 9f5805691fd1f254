name: luad-published
extends: [../luad.yaml, recipe.yaml, survival.yaml]
