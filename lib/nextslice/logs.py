"""How the server and its worker log: the time and a sentence, to the standard error."""

import logging


class PlainFormatter(logging.Formatter):
    """Names a line's level only if it is a warning or worse."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')}  {level}{record.message}"


LOG_CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": f"{__name__}.PlainFormatter"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"level": "INFO", "handlers": ["console"]},
    "loggers": {
        name: {"level": "WARNING"} for name in ("monailabel", "uvicorn", "httpx", "httpx2", "timm", "huggingface_hub")
    },
}
