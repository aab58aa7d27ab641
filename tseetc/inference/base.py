"""What a posterior backend is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.model.arm import Arm
from tseetc.model.history import History
from tseetc.model.settings import Model

if TYPE_CHECKING:  # It loads JAX, which a command does only once its input has been checked.
    from tseetc.inference.hierarchy import Hierarchy
    from tseetc.model.forgetting import Fading

Kind = Literal["independent", "chains", "populations"]

RULED_OUT_DOUBT = "no parameters were found under which the model can show this history"


class Draws(NamedTuple):
    """A backend's whole answer, in a form that can be checked.

    Attributes:
        arms: Draws with leading axes ``[group, draw]``, labelled as the backend left them.
        kind: What a group is, which decides how Monte Carlo error is measured: a batch of independent
            draws, a Markov chain, or an independent population of equally weighted particles.
        log_evidence: The log marginal likelihood, where the backend gives it.
        log_evidence_error: Its Monte Carlo standard error; 0 where it is exact.
        statistics: The sampler's own figures, each ``[group, draw]``, under ArviZ's names.
        doubts: Reasons not to trust the draws, other than those that diagnostics will find in them.
        source: The backend that made them, where one backend hands the work to another.
        latent: The program's latent values behind each draw, along one last axis, where the backend has them.
        copies: How many times a draw stands among independent ones: for each draw, or on average.
    """

    arms: Arm
    kind: Kind = "independent"
    log_evidence: float | None = None
    log_evidence_error: float = 0.0
    statistics: Mapping[str, NDArray] = {}
    doubts: tuple[str, ...] = ()
    source: str = ""
    latent: Mapping[str, NDArray] | None = None
    copies: float | NDArray = 1.0


class Backend[Posterior](ABC):
    """A way to compute the posterior of one arm, or of several that share their parameters.

    A backend holds only settings. Write ``init``, ``update`` and ``sample``; the rest is optional.
    A posterior is any value that is never changed in place.

    Examples:
        >>> import tseetc
        >>> class Prior(tseetc.Backend):
        ...     def init(self, model):
        ...         return model
        ...     def update(self, rng, posterior, history):
        ...         return posterior  # It learns nothing.
        ...     def sample(self, rng, posterior, draws):
        ...         return posterior.prior.sample(rng, draws)
        >>> tseetc.cross_check(tseetc.example_log(40), backends=["exact", Prior()]).passed
        False
    """

    concurrent: ClassVar[bool] = False
    """Whether several arms may be fitted at once, on threads."""

    batch: ClassVar[int] = 1
    """How many arms ``update_many`` is best given at once."""

    can_forget: ClassVar[bool] = False
    """Whether it has ``forget``."""

    can_share: ClassVar[bool] = False
    """Whether it has ``share``."""

    @property
    def name(self) -> str:
        """What tables and messages call it."""
        return type(self).__name__.lower()

    @abstractmethod
    def init(self, model: Model) -> Posterior:
        """The posterior before any data."""

    @abstractmethod
    def update(self, rng: np.random.Generator, posterior: Posterior, history: History) -> Posterior:
        """The posterior given ``history``, which is all the data so far and not only what is new."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, posterior: Posterior, draws: int) -> Arm:
        """Arms from the posterior, along one leading axis."""

    def update_many(
        self,
        rngs: Sequence[np.random.Generator],
        posteriors: Sequence[Posterior],
        histories: Sequence[History],
        seed: int,
    ) -> list[Posterior]:
        """``update`` for several arms of one model. ``seed`` is for random numbers that they may share."""
        return [self.update(*each) for each in zip(rngs, posteriors, histories, strict=True)]

    def draws(self, rng: np.random.Generator, posterior: Posterior) -> Draws:
        """The answer that ``fit`` reports. By default, ``sample`` is taken to draw independently,
        except that a draw which it repeats counts once."""
        arms = self.sample(rng, posterior, 4000)
        if not isinstance(arms, Arm) or np.shape(arms.transition)[:-2] != (4000,):
            raise InputError(f"{self.name}: sample must return an Arm with as many draws as were asked for.")
        parts = [*arms.moves.values(), arms.emission if arms.is_finite else arms.emission.mean]
        rows = np.ascontiguousarray(np.hstack([np.reshape(part, (4000, -1)) for part in parts]))
        counts = np.unique(rows.view(f"V{rows[0].nbytes}"), return_counts=True)[1]
        grouped = arms.map(lambda part: np.reshape(part, (4, 1000, *np.shape(part)[1:])))
        return Draws(grouped, copies=float(counts @ counts / 4000))

    def exact_forecast(self, posterior: Posterior, time: int) -> NDArray[np.float64] | None:
        """The probability of each reward at a later time, where it is known without Monte Carlo error."""
        return None

    def converged(self, posterior: Posterior) -> bool:
        """Whether an agent can trust this posterior. Runs count the fits that it cannot."""
        return True

    def renew(self, rng: np.random.Generator, posterior: Posterior, history: History) -> Posterior:
        """The same posterior with more effort, which an agent asks for where it has not converged."""
        return posterior

    def forget(self, rng: np.random.Generator, posterior: Posterior, fading: "Fading") -> Posterior:
        """As ``update``, with each observation's one-step predictive probability raised to its power."""
        raise InputError(f"The backend {self.name} cannot discount old observations. Use smc.")

    def share(
        self,
        rng: np.random.Generator,
        posterior: "Hierarchy",
        histories: Sequence[History],
        strict: bool = True,
    ) -> "Hierarchy":
        """The joint posterior of a population and its arms. An agent is less ``strict`` about convergence."""
        raise self.cannot_share()

    def cannot_share(self) -> InputError:
        """The error with which this backend refuses partial pooling."""
        return InputError(
            f"The backend {self.name} fits each arm apart, so it cannot pool them partly. Use nuts, or auto."
        )

    def check_reach(self, model: Model, history: History) -> None:  # noqa: B027
        """Raise ``LimitError`` if some outcomes at this history's times would be more than it can take."""

    def require_plain(self, history: History) -> None:
        """Refuse what a backend that counts one pull a step cannot take."""
        if not history.is_plain:
            raise InputError(
                f"The backend {self.name} takes one pull a step, each with a reward: no repeats, and no "
                "observations at rest. Use smc or nuts."
            )
