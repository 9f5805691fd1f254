name: panda-published
extends: [../panda.yaml, recipe.yaml]
