# The last column of the paper's Table 1: PANDA's models on a cohort of your own.
# The paper's own prostate cohort is not public. Yours needs a slide_id, an ISUP grade as label, and a patient.
name: panda-external
extends: panda.yaml
reuse: panda
external:
  in-house:
    features: {CTransPath: in_house/features/ctranspath, UNI: in_house/features/uni}
    labels: in_house/labels.csv
    patient: case_id
