# What lets two CPU cores train every benchmark of this folder in two to three hours.
# Not a benchmark by itself: the files beside it extend it. The cheap methods keep their whole recipes.
aggregators:
  dtfd: {train: {epochs: 20}}
  transmil: {train: {epochs: 5}}
  ilra: {train: {epochs: 5}}
  mambamil: {train: {epochs: 5}}
  dgrmil: {train: {epochs: 5}}
  ptcmil: {train: {epochs: 5}}
quoted: null
notes: The features are HIPT's regions, not the PTCMIL paper's patches, so these scores are not comparable with its tables.
