"""Hugging Face datasets: imagefolder, Parquet, `save_to_disk` folders and the Hub."""
