"""The config file as a whole."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from stream_psi.config.monitor import MonitorSettings
from stream_psi.config.services import Address, Http, KafkaSettings, Log, RegistrySettings
from stream_psi.config.validation import Section
from stream_psi.config.values import Secret, beside_config


def _state_url(url: SecretStr, info: ValidationInfo) -> SecretStr:
    scheme, _, rest = url.get_secret_value().partition("://")
    if scheme == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        return SecretStr(f"sqlite:///{beside_config(Path(rest[1:]), info)}")
    if scheme in ("postgresql", "postgres", "postgresql+psycopg"):
        return SecretStr(f"postgresql+psycopg://{rest}")
    raise ValueError("write sqlite:///FILE or postgresql://USER@HOST/DATABASE")


class Config(Section):
    kafka: KafkaSettings = KafkaSettings()
    schema_registry: RegistrySettings | None = None
    state: Annotated[Secret, AfterValidator(_state_url)] = Field(
        default=SecretStr("sqlite:///stream-psi.db"), validate_default=True
    )
    listen: Annotated[Address, PlainValidator(Address.parse)] = Address("127.0.0.1", 8799)
    http: Http = Http()
    log: Log = Log()
    max_series: int = Field(default=200_000, ge=1)
    monitors: tuple[MonitorSettings, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if len({monitor.name for monitor in self.monitors}) < len(self.monitors):
            raise ValueError("monitors: two have the same name")
        return self
