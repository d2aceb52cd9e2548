"""The base class of distributions."""

from typing import Any, ClassVar

from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor
from pullback.ops.reduce.refusals import refuse
from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch._tensor import dialect
from pullback.torch._types import Size
from pullback.torch.distributions import constraints
from pullback.torch.distributions.utils import Watched, broadcast_all, lazy_property

__all__ = ["Distribution"]

speak_torch(__name__)


class Distribution(Watched):
    """A batch of distributions, each over events of `event_shape`.

    Args:
        batch_shape: The shape of the batch.
        event_shape: The shape of one draw from one of them.
        validate_args: Whether a parameter or a value outside its set raises `ValueError`.
    """

    has_rsample: Any = False
    has_enumerate_support: Any = False
    arg_constraints: ClassVar[Any] = {}
    support: Any = None
    _validate_args = __debug__

    def __init__(
        self, batch_shape: Any = (), event_shape: Any = (), validate_args: Any = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, constraint in self.arg_constraints.items() if self._validate_args else ():
            is_lazy = isinstance(getattr(type(self), name, None), lazy_property)
            if not (constraints.is_dependent(constraint) or (is_lazy and name not in vars(self))):
                self._require(constraint, getattr(self, name), f"The parameter {name}")

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets `validate_args` for all the distributions that are not given one."""
        if value not in (True, False):
            raise ValueError(f"validate_args is True or False, not {value!r}.")
        Distribution._validate_args = value

    def _require(self, constraint: Any, value: Any, what: str) -> None:
        with no_grad():
            inside = constraint.check(value)
        message = f"{what} of {type(self).__name__} has elements outside {constraint}."
        refuse(~inside if isinstance(inside, Tensor) else not inside, message)

    def _validate_sample(self, value: Any) -> None:
        """Raises unless the value is a batch of events in the support."""
        if not isinstance(value, Tensor):
            raise ValueError(f"A value must be a tensor, not a {type(value).__name__}.")
        shape, own = tuple(value.shape), (*self._batch_shape, *self._event_shape)
        has_events = shape[len(shape) - len(self._event_shape) :] == self._event_shape
        if not has_events or any(
            a != b and 1 not in (a, b) for a, b in zip(shape[::-1], own[::-1])
        ):
            raise ValueError(
                f"A value of shape {shape} does not fit {type(self).__name__}, with a batch of "
                f"{tuple(self._batch_shape)} and events of {tuple(self._event_shape)}."
            )
        if self.support is not None:
            self._require(self.support, dialect(value), "A value")

    def _checked(self, value: Any) -> Any:
        if self._validate_args:
            self._validate_sample(value)
        return dialect(value) if isinstance(value, Tensor) else value

    def _extended_shape(self, sample_shape: Any = ()) -> Size:
        """The shape of so many draws."""
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        """A blank object for `expand` to fill, unless a subclass has given its own."""
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:
            raise NotImplementedError(
                f"{type(self).__name__} has its own __init__, so it needs its own expand too."
            )
        return object.__new__(type(self))

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    @property
    def mean(self) -> Any:
        raise self._lacks("mean")

    @property
    def mode(self) -> Any:
        raise self._lacks("mode")

    @property
    def variance(self) -> Any:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Any:
        return torch.sqrt(self.variance)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        """The same distributions, broadcast to a larger batch."""
        raise self._lacks("expand")

    def sample(self, sample_shape: Any = ()) -> Any:
        """Draws of shape `sample_shape + batch_shape + event_shape`, with no history."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Any = ()) -> Any:
        """Draws through which gradients reach the parameters."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Any:
        """`sample((n,))`."""
        return self.sample((n,))

    def log_prob(self, value: Any) -> Any:
        """The logarithm of each event's density or probability."""
        raise self._lacks("log_prob")

    def cdf(self, value: Any) -> Any:
        """The probability of a draw up to the value."""
        raise self._lacks("cdf")

    def icdf(self, value: Any) -> Any:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Any:
        """Every event, along a first axis. Unless `expand`, the batch's axes have size 1."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Any:
        """The mean of `-log_prob` over the draws."""
        raise self._lacks("entropy")

    def perplexity(self) -> Any:
        """`exp(entropy)`."""
        return torch.exp(self.entropy())

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}.")

    def __repr__(self) -> str:
        given = [(name, vars(self)[name]) for name in self.arg_constraints if name in vars(self)]
        parts = [f"{name}: {x if x.numel() == 1 else x.size()}" for name, x in given]
        return f"{type(self).__name__}({', '.join(parts)})"


class Family(Distribution):
    """One of the package's own distributions, whose attributes say how to expand it.

    Those that `arg_constraints` names are tensors over the batch, and those in `_parts` are
    distributions over it. The rest do not depend on the batch.
    """

    _parts: tuple[str, ...] = ()

    def _set_parameters(self, validate_args: Any, **parameters: Any) -> None:
        """Begins a distribution of scalars, whose parameters broadcast."""
        values = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, values))
        Distribution.__init__(self, values[0].shape, (), validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        own = next(x for x in type(self).__mro__ if x.__module__.startswith(f"{__package__}."))
        new, old = self._get_checked_instance(own, _instance), len(self._batch_shape)
        for name, x in vars(self).items():
            if name in own._parts:
                x = x.expand((*batch_shape, *x.batch_shape[old:]))
            elif name in own.arg_constraints:
                x = x.expand((*batch_shape, *x.shape[old:]))
            if name != "_computed":  # by lazy properties, for the old batch
                vars(new).setdefault(name, x)
        new._batch_shape = Size(batch_shape)
        return new

    def _over_batch(self, events: Any, expand: bool) -> Any:
        """For `enumerate_support`: these events, with the batch's axes after the first."""
        count, *event = events.shape
        events = events.reshape(count, *[1] * len(self._batch_shape), *event)
        return events.expand(count, *self._batch_shape, *event) if expand else events
