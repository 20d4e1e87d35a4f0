"""A step has the colour of its place in its article. All are light enough for dark text."""

STEP_COLOURS = (
    "#8ab8e6",
    "#f5b26b",
    "#8fd1a0",
    "#e9a0c0",
    "#b9a7e8",
    "#ead66b",
    "#7fd3d0",
    "#f09a8c",
    "#bfd97a",
    "#d0b08e",
)
GREY = "#9aa1ab"
