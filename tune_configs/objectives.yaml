# The paper's ablation, on the default adapter. Add preset=paper to run it with the paper's adapter and heads.
variants:
  VNM: {pretrain.objectives: [vnm]}
  VTM wikiHow: {pretrain.objectives: [vtm_wikihow]}
  VTM corpus: {pretrain.objectives: [vtm_corpus]}
  VTM both: {pretrain.objectives: [vtm]}
  TCL wikiHow: {pretrain.objectives: [tcl_wikihow]}
  TCL corpus: {pretrain.objectives: [tcl_corpus]}
  TCL both: {pretrain.objectives: [tcl]}
  NRL 1 hop: {pretrain.objectives: [nrl], labels.hops: 1}
  NRL 2 hops: {pretrain.objectives: [nrl], labels.hops: 2}
  All together: {pretrain.objectives: [vnm, vtm, tcl_wikihow, nrl], labels.hops: 1}
  All and next: {pretrain.objectives: [vnm, next, vtm, tcl_wikihow, nrl], labels.hops: 1}
  All and next on best matches: {pretrain.objectives: [vnm, next, vtm, tcl_wikihow, nrl], labels.source: matched}
  The paper's recipe:  # for 10 of its 300 epochs, and evaluated as the other rows are
    labels.source: matched
    pretrain:
      objectives: [vnm, vtm, tcl_wikihow, nrl]
      adapter: paper
      heads: paper
      epochs: 10
      batch_size: 256
      optimizer: adam
      schedule: constant
      learning_rate: 1e-4
      weight_decay: 0
      keep: best
seeds: [0, 1]
