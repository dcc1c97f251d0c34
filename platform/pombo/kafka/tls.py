"""TLS to Pombo's own cluster, from files that may be replaced while a process runs."""

import functools
import logging
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from pombo.errors import SetupError
from pombo.settings import Settings

log = logging.getLogger(__name__)


def _refuse_passphrase() -> NoReturn:
    """OpenSSL would ask for it on the terminal."""
    raise SetupError("POMBO_KAFKA_KEY_FILE is encrypted; give Pombo the key without a passphrase")


class _Files(NamedTuple):
    ca: Path | None
    certificate: Path | None
    key: Path | None

    def changed_at(self) -> list[int]:
        with suppress(OSError):
            return [file.stat().st_ctime_ns for file in self if file]
        return []

    def load(self) -> ssl.SSLContext:
        """Raises `SetupError`."""
        try:
            context = ssl.create_default_context(cafile=self.ca)
        except OSError:
            raise SetupError("POMBO_KAFKA_CA_FILE must hold PEM certificates") from None
        if self.certificate:
            self._add_certificate(context, self.certificate)
        return context

    def _add_certificate(self, context: ssl.SSLContext, certificate: Path) -> None:
        try:  # by itself first, since OpenSSL has one error for a fault in either file
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(certificate)
        except OSError:
            raise SetupError("POMBO_KAFKA_CERT_FILE must be readable, and hold a PEM certificate") from None
        try:
            context.load_cert_chain(certificate, self.key, _refuse_passphrase)
        except OSError:
            raise SetupError(
                "POMBO_KAFKA_KEY_FILE must be readable, and hold the PEM key of the certificate in POMBO_KAFKA_CERT_FILE"
            ) from None


class _Following(ssl.SSLContext):
    """Gives each new connection what the files hold then. A client keeps its context for longer than a certificate lasts.

    The files are read only when they have changed, as that holds the event loop.
    """

    def follow(self, files: _Files) -> None:
        self._files, self._changed_at, self._current = files, files.changed_at(), files.load()

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        if (changed_at := self._files.changed_at()) != self._changed_at:
            self._changed_at = changed_at
            try:
                self._current = self._files.load()
            except SetupError as error:  # as between the writing of a certificate and of its key
                log.warning("%s; the files that were read before stay in use", error)
        return self._current.wrap_bio(*arguments, **options)


@functools.cache
def _context_of(files: _Files) -> ssl.SSLContext:
    context = _Following(ssl.PROTOCOL_TLS_CLIENT)
    context.follow(files)
    return context


def context(settings: Settings) -> ssl.SSLContext | None:
    """Raises `SetupError`."""
    files = _Files(settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file)
    if files.key and not files.certificate:
        raise SetupError("POMBO_KAFKA_KEY_FILE needs POMBO_KAFKA_CERT_FILE")
    if settings.kafka_security_protocol.endswith("SSL"):
        return _context_of(files)
    if files.certificate:
        raise SetupError("POMBO_KAFKA_CERT_FILE needs POMBO_KAFKA_SECURITY_PROTOCOL to be SSL or SASL_SSL")
    return None
