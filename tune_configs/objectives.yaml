# The paper's ablation. Add preset=paper to run it with the paper's adapter and heads.
settings:
  pretrain.start_competes: false  # else trials that gain nothing all show the untrained adapter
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
seeds: [0, 1, 2]
