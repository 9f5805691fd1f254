name: blca-capped
extends: [../blca.yaml, cap.yaml]
