# Paprika against the paper's baselines. DS needs corpus.subtitles, or text_mpnet.npy beside the features.
variants:
  DS: {pretrain.objectives: [ds], labels.source: matched}
  VSM: {pretrain.objectives: [vsm], labels.source: matched}
  Paprika: {pretrain.objectives: [vnm, vtm, tcl_wikihow, nrl], labels.source: matched}
  Default: {}
seeds: [0, 1, 2]
