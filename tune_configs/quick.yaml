# A first look, with the cheaper downstream head only.
settings:
  evaluate.heads: [mlp]
grid:
  pretrain.objectives: [[nrl], [vnm, vtm, tcl_wikihow, nrl]]
  labels.hops: [1, 2]
