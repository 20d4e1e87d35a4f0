"""Timelines for people to correct: a page, an annotation table, and tasks for Label Studio."""
