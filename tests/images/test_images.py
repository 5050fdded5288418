import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from annot.images.decoding import load_upright, read_header
from tests.support import picture


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", [0, 1, 3, 6, 8])
def test_header_and_pixels_agree_on_the_upright_size(suffix, orientation):
    file = picture(f"a.{suffix}", (60, 40), orientation=orientation)
    upright = (40, 60) if orientation > 4 else (60, 40)
    assert read_header(file)[:2] == load_upright(file).size == upright


def test_sixteen_bit_images_keep_their_contrast():
    Image.fromarray(np.array([[1000, 3000, 5000]], np.uint16)).save("a.png")
    assert np.asarray(load_upright("a.png"))[0, :, 0].tolist() == [0, 127, 255]


def test_what_worker_processes_import_loads_no_array_library():
    script = (
        "import sys, annot.converters.parsing.text_files, annot.images.headers\n"
        f"print(annot.images.headers.read_header({str(picture('a.jpg', (60, 40)))!r}).width)\n"
        "print(*{'numpy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"60"]
