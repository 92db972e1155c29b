"""The agent of a run that only labels a dataset."""

from typing import Any, NoReturn

from rlhf.core.errors import UserError
from rlhf.networks.serialization import Parts


class AbsentAgent:
    """It learns nothing, and adds nothing to a checkpoint."""

    @property
    def policy(self) -> NoReturn:
        self.act()

    @property
    def parts(self) -> Parts:
        return {}

    def act(self, *_: Any) -> NoReturn:
        raise UserError(
            "This run labeled a dataset, and has a reward but no agent. Train one with "
            "`rlhf train TASK --reward-from RUN`."
        )

    def update(self, *_: Any, **__: Any) -> dict[str, float]:
        return {}

    def observe_warmup(self, *_: Any, **__: Any) -> None:
        pass

    observe_demonstrations = anchor_policy = observe_warmup
