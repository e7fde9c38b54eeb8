"""The queue that takes the place of multiprocessing's."""

import multiprocessing
import queue
import sys

import pytest

from batchloom._workers.channel import Channel

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs sockets that keep packets whole"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


def messages(sender):
    return [(sender, number, bytes([number]) * (number**4 % 700_001)) for number in range(60)]


def send(channel, sender, done):
    for message in messages(sender):
        channel.put(message)
    done.wait()


def test_several_senders_messages_of_any_size_arrive_whole_and_in_order():
    context = multiprocessing.get_context("fork")
    channel, done = Channel(context), context.Event()
    senders = [context.Process(target=send, args=(channel, n, done)) for n in range(3)]
    for each in senders:
        each.start()
    arrived = [channel.get(timeout=60) for _ in range(180)]
    done.set()
    for number, each in enumerate(senders):
        each.join()
        assert [message for message in arrived if message[0] == number] == messages(number)


def test_put_never_waits_for_a_reader():
    channel = Channel(multiprocessing.get_context("fork"))
    for number in range(5000):
        channel.put(number)
    assert (channel.qsize(), channel.empty()) == (5000, False)
    assert [channel.get(timeout=60) for _ in range(5000)] == list(range(5000))
    assert (channel.qsize(), channel.empty()) == (0, True)
    for options in ({"timeout": 0.01}, {"block": False}):
        with pytest.raises(queue.Empty):
            channel.get(**options)
