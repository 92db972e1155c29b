"""Options of `train` and `resume` that change no result, and so are not stored with a run."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

MetricsCallback = Callable[[dict[str, float]], object]


class RuntimeOptions(BaseModel):
    """Each field that has a description is also a flag."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    host: str | None = Field(
        None, description="Address to listen on, such as 0.0.0.0. Default: this machine only."
    )
    port: int | None = Field(
        None, ge=0, le=65535, description="Port of the pages. Default: as before, or a free one."
    )
    public_url: str | None = Field(
        None, description="The address that links should name, such as a TLS proxy's."
    )
    browser: bool = Field(True, description="Open the rater's page in a browser.")
    helpers: bool = Field(
        True,
        description="With --no-helpers, `rlhf serve` and `rlhf worker` are run apart from this.",
    )
    dashboard: bool = Field(
        False, description="Serve the dashboard though no person rates. Default: in a terminal."
    )
    device: str = Field(
        "auto", description="cpu, cuda or cuda:N. By default, images take a GPU if there is one."
    )
    tensorboard: Path | None = Field(None, description="Also write metrics under this directory.")
    callback: MetricsCallback | None = None
