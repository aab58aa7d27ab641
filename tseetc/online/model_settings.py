"""A model as JSON. A user's program is saved only by its name, and is passed again."""

from dataclasses import fields, replace
from typing import Any

from tseetc.errors import InputError
from tseetc.model.settings import Model

_SCALE = "location", "scale", "min_sd"


def model_settings(model: Model) -> dict[str, Any]:
    """Every setting, defaults too, so that the prior stays what it is when defaults change."""
    return {each.name: getattr(model, each.name) for each in fields(model)} | {
        "program": model.program and model.name
    }


def is_saved_as(model: Model, settings: dict[str, Any]) -> bool:
    """Whether it is surely the model that was saved. A user's program may have been edited."""
    return not (model.program or settings.get("program")) and model == rebuild_model(settings)


def rebuild_model(settings: dict[str, Any], given: Model | None = None) -> Model:
    """The saved model or, if it is ``given``, that one with whatever it leaves open as it was saved."""
    if not isinstance(given, Model | None):
        raise InputError(f"model must be a Model, not {type(given).__name__}. See Model.from_numpyro.")
    if given is None:
        if name := settings.get("program"):
            raise InputError(
                f"The session was saved with the model {name}, which is not built in, and a saved session "
                "holds no code. Pass the model again: Session.load(path, model=...)."
            )
        return Model(**settings)
    given = given.with_default_rewards(settings["rewards"])
    if list(given.rewards or ()) != list(settings["rewards"] or ()):
        raise InputError(
            f"The session was saved with the rewards {settings['rewards']}, not {given.rewards}."
        )
    if given.needs_scale and given.emission == settings.get("emission"):
        return replace(given, **{name: settings[name] for name in _SCALE if getattr(given, name) is None})
    return given
