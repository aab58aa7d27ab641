"""From a log of reward values to each arm's history of outcomes."""

from tseetc.errors import InputError
from tseetc.io.log import Log
from tseetc.model.history import History
from tseetc.model.settings import Model


def model_for(log: Log, model: Model | None = None) -> Model:
    """The model to fit. Unless it declares its rewards, they are the values in the log."""
    model = model or Model()
    if model.rewards is None and not len(log.reward_values):
        raise InputError("The log has no rewards to learn their values from. List them with --rewards.")
    if model.rewards is None and len(log.reward_values) == 1:
        raise InputError(
            f"Every reward in {log.origin.name} is {log.reward_values[0]:.15g}, so it does not show what else "
            "a pull can pay. List every value with --rewards, such as --rewards 0,1."
        )
    return model.with_default_rewards(log.reward_values)


def histories(log: Log, model: Model) -> dict[str, History]:
    """Each arm's pulls, on the log's one clock."""
    return {
        name: History(log.observed(name)[0], log.outcomes(name, model.reward_values)) for name in log.arms
    }


def negated(history: History, model: Model) -> History:
    """The same pulls as outcomes of ``model.negated()``."""
    return history._replace(outcomes=len(model.reward_values) - 1 - history.outcomes)
