# The paper's Table 4 on CRC.
name: crc-ablation
extends: [crc.yaml, ablation.yaml]
reuse: crc
