import os
import sys
from pathlib import Path

import pytest

import annot
from annot.runtime import parallel
from tests.support import boxes, codes, errors_of, picture, process, put, voc_object, voc_xml


@pytest.fixture
def workers(monkeypatch):
    """The processes that get started, with two cores whatever the machine has."""
    started, start = [], parallel.subprocess.Popen
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    monkeypatch.setattr(
        parallel.subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    return started


def test_results_come_in_order(workers):
    assert list(parallel.in_processes(abs, range(0, -9, -1))) == list(range(9))
    assert list(parallel.in_threads(abs, range(0, -99, -1))) == list(range(99))
    assert len(workers) == 2


def test_a_worker_that_dies_is_an_error_and_not_a_shorter_result(workers):
    with pytest.raises(annot.AnnotError, match="status 3"):
        list(parallel.in_processes(os._exit, [3] * 8))


def test_workers_load_neither_numpy_nor_arrow():
    modules = (
        "annot.converters.voc.parsing, annot.converters.parsing.text_files, annot.images.headers"
    )
    script = f"import sys, {modules}; print({{'numpy', 'pyarrow'}} & set(sys.modules))"
    assert (
        parallel.subprocess.check_output([sys.executable, "-c", script], encoding="utf-8")
        == "set()\n"
    )


def test_workers_end_with_their_consumer(workers):
    results = parallel.in_processes(bytes, [10**6] * 20)
    next(results)
    results.close()
    assert [each.poll() is not None for each in workers] == [True, True]


def test_workers_import_nothing_from_the_current_folder(workers, monkeypatch):
    put("pickle.py", "open('ran', 'w')")
    monkeypatch.setattr(sys, "path", ["", os.getcwd(), *sys.path])
    assert list(parallel.in_processes(abs, [-1] * 8)) == [1] * 8
    assert not Path("ran").exists()


def many_files(count):
    first = picture("first.jpg")
    for number in range(count):
        xml = voc_xml(voc_object(box=(number % 50, 30, 80, 70)), name=f"{number}.jpg")
        put(f"voc/{number}.xml", xml)
        os.link(first, f"voc/{number}.jpg")


def test_many_files_read_as_they_do_in_one_process(workers, monkeypatch):
    many_files(3100)
    put("voc/1700.xml", voc_xml(voc_object(), "<object><name>owl</name></object>", name="1700.jpg"))
    put("voc/2900.xml", "<annotation>\n<object>")
    os.unlink("voc/40.jpg")
    picture("voc/40.jpg", (300, 100))
    assert [each[:2] for each in errors_of("voc")] == [("1700.xml", 4), ("2900.xml", 2)]
    spread, count = annot.read("voc", skip_invalid=True), len(workers)
    monkeypatch.setattr(parallel, "cores", lambda: 1)
    alone = annot.read("voc", skip_invalid=True)
    assert count == len(workers) > 0
    assert (boxes(spread), spread.findings) == (boxes(alone), alone.findings)
    assert (len(spread.annotations), codes(spread)["size-changed"]) == (3099, 1)


def test_a_script_needs_no_main_guard():
    many_files(3100)
    put("script.py", "import annot\nprint(len(annot.read('voc').annotations))")
    printed = parallel.subprocess.check_output([sys.executable, "script.py"], encoding="utf-8")
    assert printed == "3100\n"
    assert process("inspect", "voc").stderr == ""
