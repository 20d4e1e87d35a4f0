# A first look, with the cheaper downstream head only.
settings:
  evaluate.heads: [mlp]
grid:
  pretrain.objectives: [[nrl], [vnm, next, vtm, tcl_wikihow, nrl]]
  labels.hops: [1, 2]
