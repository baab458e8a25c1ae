"""Search spaces, their candidate terms, and the one definition of when a term holds.

A term reads "this aggregate, of the events in this cell and window, is at least (or below) this threshold". A variable
is an AND of terms.

code:   a distinct state of a column, or combination of states of several, numbered from 0. Each event has one.
cell:   a group of codes that a term can be about: one code, or a class of them in a hierarchy.
bit:    one threshold in one window, numbered `threshold * n_windows + window`. A cell and a bit name a term.
stream: the name under which the store holds some events, such as those of one object.

The search goes from the config to plans (planner.py), adds the data's cells (cells.py) and thresholds to make spaces
(spaces.py), and computes all terms of a space at once (aggregations.py, kernels.py) as a bitmap (bitmaps.py). Given
variables, such as a saved model's, reach the same kernels through evaluator.py.
"""
