name: camelyon16-published
extends: [../camelyon16.yaml, recipe.yaml]
