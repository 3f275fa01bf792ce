"""Running a trained network on any back end, and scoring its results. It needs only numpy."""
