import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer.workers.channel import Channel


@given(st.lists(st.integers(0, 400_000), max_size=6))
def test_messages_of_any_size_arrive_whole_and_in_order_without_blocking(sizes):
    left, right = socket.socketpair()
    with left, right:
        left.setblocking(False)
        right.setblocking(False)
        sender, receiver = Channel(left), Channel(right)
        messages = [bytes([number]) * size for number, size in enumerate(sizes)]
        for message in messages:
            sender.send(message)
        while len(receiver.inbox) < len(messages):
            sender.flush()
            assert receiver.fill()
        assert list(receiver.inbox) == messages


def test_half_a_message_from_a_dead_peer_is_never_delivered():
    left, right = socket.socketpair()
    with right:
        with left:
            Channel(left).send("whole")
            left.send((100).to_bytes(4) + b"half")
        receiver = Channel(right)
        assert receiver.receive() == "whole"
        with pytest.raises(EOFError):
            receiver.receive()
