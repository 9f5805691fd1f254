name: blca-published
extends: [../blca.yaml, recipe.yaml, survival.yaml]
