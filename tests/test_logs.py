import threading

from annot import Finding
from annot.logs import findings_not_logged, log_findings


def test_one_thread_that_shows_its_findings_does_not_silence_another(caplog):
    other = threading.Thread(target=log_findings, args=([Finding("a", "warning", "theirs")],))
    with findings_not_logged():
        log_findings([Finding("a", "warning", "mine")])
        other.start()
        other.join()
    assert caplog.messages == ["theirs"]
