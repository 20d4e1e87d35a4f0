# Paprika against the paper's baselines. DS needs corpus.subtitles, or text_mpnet.npy beside the features.
variants:
  DS: {pretrain.objectives: [ds]}
  VSM: {pretrain.objectives: [vsm]}
  Paprika: {pretrain.objectives: [vnm, vtm, tcl_wikihow, nrl]}
seeds: [0, 1, 2]
