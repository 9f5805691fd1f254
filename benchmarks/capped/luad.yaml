name: luad-capped
extends: [../luad.yaml, cap.yaml]
