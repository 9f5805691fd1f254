name: blca-clusters-capped
extends: [../blca-clusters.yaml, cap.yaml]
reuse: blca-capped
