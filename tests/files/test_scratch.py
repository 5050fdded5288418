import subprocess
import sys

RACE = """
import gc, os, tempfile, time
from concurrent.futures import ThreadPoolExecutor
from annot.files.scratch import is_scratch, scratch_file

make = tempfile.mkdtemp
def slowly(*arguments):
    time.sleep(0.2)
    return make(*arguments)
tempfile.mkdtemp = slowly

with ThreadPoolExecutor(4) as pool:
    files = list(pool.map(scratch_file, [b"pixels"] * 4))
gc.collect()
print(sum(os.path.isfile(file) and is_scratch(file) for file in files))
"""


def test_threads_that_start_together_share_one_folder():
    result = subprocess.run([sys.executable, "-c", RACE], capture_output=True, timeout=60)
    assert result.stdout.strip() == b"4", result.stderr
