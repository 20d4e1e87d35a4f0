"""Customized procedure planning: plans, their metrics, pseudo labels and the planner."""
