# A first look, with the cheaper downstream head only.
settings:
  evaluate.heads: [mlp]
  pretrain.start_competes: false  # else trials that gain nothing all show the untrained adapter
grid:
  pretrain.objectives: [[nrl], [vnm, vtm, tcl_wikihow, nrl]]
  labels.hops: [1, 2]
