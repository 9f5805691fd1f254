name: crc-published
extends: [../crc.yaml, recipe.yaml, survival.yaml]
