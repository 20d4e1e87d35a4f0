# Paprika against the paper's baselines. DS needs corpus.subtitles, or text_mpnet.npy beside the features.
settings:
  pretrain.start_competes: false  # else trials that gain nothing all show the untrained adapter
variants:
  DS: {pretrain.objectives: [ds]}
  VSM: {pretrain.objectives: [vsm]}
  Paprika: {pretrain.objectives: [vnm, vtm, tcl_wikihow, nrl]}
seeds: [0, 1, 2]
