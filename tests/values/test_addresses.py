import pytest

from askrank.values.addresses import connectable, is_this_machine


@pytest.mark.parametrize(
    "address", ["127.0.0.1:11434", "http://LOCALHOST/v1", "0.0.0.0", ":11434", "[::1]:1", "http://me:pw@127.0.0.2"]
)
def test_loopback_addresses(address):
    assert is_this_machine(address)


@pytest.mark.parametrize(
    "address",
    ["192.0.2.1", "localhost.example.org", "127.0.0.1.example.org", "http://localhost@example.org", "/a.example", "["],
)
def test_other_addresses(address):
    assert not is_this_machine(address)


@pytest.mark.parametrize(
    ("given", "dialled"),
    [
        ("0.0.0.0", "127.0.0.1"),
        ("http://0.0.0.0:8000/v1", "http://127.0.0.1:8000/v1"),
        ("[::]:11434", "[::1]:11434"),
        ("10.0.0.0:80", "10.0.0.0:80"),
        ("0.0.0.0.example.org", "0.0.0.0.example.org"),
    ],
)
def test_every_interface_is_dialled_as_loopback(given, dialled):
    assert connectable(given) == dialled
