import subprocess
import sys
from pathlib import Path

import pytest

from muster.bus.connect import embedded_folder, open_bus
from muster.model.base import MusterError


def test_an_address_is_a_folder_unless_it_is_kafkas():
    assert embedded_folder("kafka://a:9092,b:9092") is None
    assert embedded_folder("~/bus") == Path.home() / "bus"
    assert embedded_folder(None).name == "muster"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["localhost:9092"], "write kafka://host:port"),
        (["mqtt://localhost:1883"], "no bus address"),
        (["kafka://"], "no Kafka address"),
        (["kafka://localhost:99999"], "no Kafka address"),
        (["bus", "../up"], "no pool name"),
        (["bus", "a.b"], "no pool name"),
        (["bus", "default", ""], "no prefix"),
    ],
)
def test_a_bad_address_or_name_is_refused(arguments, words):
    with pytest.raises(MusterError, match=words):
        open_bus(*arguments)


def test_the_kafka_client_is_imported_only_for_kafka():
    program = "import sys, muster.bus.connect, muster.bus.log; print('aiokafka' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
