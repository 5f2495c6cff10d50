"""The measured costs that decide which route a call takes."""

CELLS_PER_TASK = 2**21  # enough work to hide the cost of handing a task to a thread
