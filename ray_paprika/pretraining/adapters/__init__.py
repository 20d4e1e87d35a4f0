"""The table of adapters. A user's own is named as these rows name theirs: `module:Class`."""

ADAPTERS = {
    "beliefs": "ray_paprika.pretraining.adapters.beliefs:BeliefAdapter",
    "paper": "ray_paprika.pretraining.adapters.bottleneck:BottleneckAdapter",
    "residual": "ray_paprika.pretraining.adapters.bottleneck:ResidualAdapter",
    "context": "ray_paprika.pretraining.adapters.bottleneck:ContextAdapter",
}
