"""What every writer shares: fitting a dataset to a format, and counting the losses.

`api` makes a `Job`, cuts its dataset down to what the format holds (`fit`), counts the fields that
only other formats have (`foreign_fields`), and makes the names safe (`naming`). The format's writer
then puts its files into the job's folder.
"""
