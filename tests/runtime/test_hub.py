import selectors
import socket

from annot.runtime.hub import bound_hub_timeout


def test_a_huge_timeout_becomes_one_that_the_system_can_wait_for(monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    bound_hub_timeout()
    first, second = socket.socketpair()
    with first, second, selectors.DefaultSelector() as selector:
        selector.register(first, selectors.EVENT_WRITE)
        assert selector.select(constants.HF_HUB_ETAG_TIMEOUT)
