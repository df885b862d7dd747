"""Running under `monailabel start_server`."""

import gc
from argparse import ArgumentParser

import uvicorn
from monailabel.main import Main

from biatrial.annotation.settings import Settings
from biatrial.server import application


def take_over(studies: str, settings: Settings) -> None:
    """Put our routes in the place of the stock ones, and listen on loopback by default."""
    from monailabel.app import app as stock

    host = _explicit_host() or application.LOOPBACK
    stock.middleware_stack = application.start(studies, settings, host)
    # The launcher's default is every address, and it offers an app no way to change that.
    (config,) = (found for found in gc.get_objects() if type(found) is uvicorn.Config)
    config.host = host
    application.announce(host, config.port, config.is_ssl)


def _explicit_host() -> str | None:
    parser = ArgumentParser()
    Main().args_start_server(parser)
    parser.set_defaults(host=None)
    host: str | None = parser.parse_known_args()[0].host
    return host
