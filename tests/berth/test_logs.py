import json
import logging

import pytest

from berth.observability.logs import JsonLines, TextLines


@pytest.mark.parametrize("text", ["größe", "a\r\nINFO b", "\x1b[2J", '%s {0} "', "\u2028\udc80"])
def test_any_text_stays_one_line(text):
    record = logging.makeLogRecord({"msg": "%s", "args": (text,), "pod_uid": text})
    record.levelname = "INFO"
    assert TextLines().format(record).isprintable()
    line = JsonLines().format(record)
    assert line.isascii() and "\n" not in line
    assert json.loads(line).items() >= {"message": text, "pod_uid": text}.items()
