"""Draws saved p2pbench runs. Verdicts and statistics come from p2pbench; nothing is judged here.

tables, load and fleet read its files and answers into the types of run. chart, grid, bars, lines,
colours and words help with drawing. heatmap, overview, topology, series, compare and fleet_chart
make the pictures, and report arranges them with machine and page.
"""
