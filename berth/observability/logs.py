"""One line per record, as text or JSON, whatever the message holds."""

import json
import logging
from datetime import UTC, datetime
from typing import Literal

Format = Literal["text", "json"]

# What a record may carry in `extra`. The source pod's UID is the same in both clusters.
_KEYS = ("pod_uid", "pod", "target", "source")


def set_up_logs(form: Format = "text", *, verbose: bool = False) -> None:
    """Only the first call in a process sets the format."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if form == "json" else TextLines())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
    # No line shows these, and each pod costs a record.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    if verbose:
        for package in ("berth", "proxy", "candidate"):
            logging.getLogger(package).setLevel(logging.DEBUG)


def printable(text: str) -> str:
    """Spells out line breaks and control codes, so that no text can forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        keys = "".join(f" {key}={value}" for key, value in _keys(record).items())
        return printable(f"{_time(record)} {record.levelname} {record.name} {record.message}{keys}")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_keys(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _keys(record: logging.LogRecord) -> dict[str, str]:
    return {key: value for key in _KEYS if (value := getattr(record, key, None))}


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
