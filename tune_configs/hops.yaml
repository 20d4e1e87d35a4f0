# How far along the graph the NRL labels should reach.
settings:
  pretrain.start_competes: false  # else trials that gain nothing all show the untrained adapter
grid:
  labels.hops: [1, 2, 3, 4]
seeds: [0, 1, 2]
