name: nsclc-published
extends: [../nsclc.yaml, recipe.yaml]
splits: {files: tcga_nsclc/splits, leaks: keep}
