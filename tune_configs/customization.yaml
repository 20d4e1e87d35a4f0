# The weight of the planner's customization loss, the paper's lambda.
trains: planner
grid:
  plan.planner.customization: [0, 1e-3, 5e-3, 1e-2]
