"""Draws saved p2pbench runs. Verdicts and statistics come from p2pbench; nothing is judged here.

tables, load and fleet read its files and answers into the types of run. chart, grid, bars, lines,
colours and words help with drawing. heatmap, nodes, overview, topology, series, collectives and
compare make the pictures of runs, and report arranges them with machine and page. fleet_chart,
trend and contrast each make a page of their own.
"""
