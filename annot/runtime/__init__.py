"""Using the machine: its cores, its memory, its ports and its terminal."""
