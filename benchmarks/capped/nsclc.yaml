name: nsclc-capped
extends: [../nsclc.yaml, cap.yaml]
