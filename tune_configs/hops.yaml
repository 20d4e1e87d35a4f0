# How far along the graph the NRL labels should reach.
grid:
  labels.hops: [1, 2, 3, 4]
seeds: [0, 1]
