"""What all optimizers share: parameter groups, state, and the loop over parameters."""

from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from pullback import ops
from pullback.core.capture import maker_of, note_made
from pullback.core.errors import CaptureError, ShapeError, user_line, warn_user
from pullback.core.halves import converted, is_half, widened
from pullback.core.ir import Spec
from pullback.core.mode import enable_grad, mode, no_grad, setting, suspended
from pullback.core.tensor import DIALECTS, Tensor, as_tensor, in_dialect_of, wrap
from pullback.core.tree import tree_map
from pullback.optim.groups import ParamGroup, States, like_before, overwrite, plain, snapshot
from pullback.optim.hooks import StepHook
from pullback.optim.released import FORMAT, saved_order
from pullback.transforms.bodies import Bodies
from pullback.transforms.checkpoint import checkpoint_p
from pullback.transforms.tracing import trace

Params = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
Options = dict[str, Any]

required: Any = object()  # the default of an option that each group must give

_States = States  # the name that pickles have


def _widened(x: Any) -> Any:
    if not is_half(x.dtype):
        return x
    return x.astype(np.float32) if isinstance(x, Tensor) else converted(x, widened(x.dtype))


def _lists_tensors(thing: Any) -> bool:
    """As a `ParameterList` does, unlike other modules."""
    return isinstance(thing, Iterable) and all(isinstance(x, Tensor) for x in thing)


def _as_one_equation(
    formula: Any, operands: list[Tensor], known: dict[Any, Bodies]
) -> list[Tensor]:
    """Parameters of one shape share a graph. Their updates would be most of a capture's time."""
    specs = tuple(Spec(x.shape, x.dtype) for x in operands)
    if specs not in known:
        known[specs] = Bodies("step", trace(formula, specs)[0])
    bodies = known[specs]
    operands = bodies.consts + bodies.state + operands
    results = checkpoint_p(*operands, body=bodies.graphs[0], again=False)
    return bodies.finish(results) if bodies.state else results


class Optimizer:
    """The base class of optimizers.

    A subclass may override `step`, as in PyTorch, and update each parameter in place under
    `no_grad`. The optimizers here give only the formula for one parameter.

    Args:
        params: Tensors, or dicts with "params" and options of their own.
        defaults: The options of a group that does not give them.

    Attributes:
        param_groups: One dict for each group. Its floats may change at any time, and compiled
            steps follow without a recompile.
        state: For each parameter, a dict of the tensors that the optimizer keeps for it.
    """

    _floats: ClassVar[tuple[str, ...]] = ("lr",)  # options that are floats, and at least 0
    _step_hooks: tuple[StepHook, ...] = ()
    _is_old: ClassVar[bool] = True  # state with no mark of its origin may be version 0.1.0's
    _scalars: ClassVar[tuple[str, ...]] = ("step",)  # state that is one float64 for a parameter

    def __init__(self, params: Params, defaults: Options) -> None:
        if isinstance(params, Tensor | set) or (callable(params) and not _lists_tensors(params)):
            raise TypeError(
                f"An optimizer takes a sequence of tensors or of dicts, not a "
                f"{type(params).__name__}. Write [tensor] or model.parameters()."
            )
        self.defaults = defaults
        self.param_groups: list[ParamGroup] = []
        self.state: dict[Tensor, dict[str, Any]] = States()
        note_made(self)
        note_made(self.state)
        items: list[Any] = list(params)
        if not items:
            raise ValueError("The optimizer got no parameters.")
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters with options of their own, such as a layer that is being unfrozen."""
        given = param_group["params"]
        params: list[Any] = [given] if isinstance(given, Tensor) else list(given)
        if lacking := [
            k for k, x in self.defaults.items() if x is required and k not in param_group
        ]:
            raise ValueError(f"{type(self).__name__} needs the options {lacking}.")
        group = self._checked({**self.defaults, **param_group, "params": params})
        if params and all(type(item) is tuple for item in params):
            group["param_names"] = [name for name, _ in params]
            group["params"] = params = [param for _, param in params]
        earlier, seen = set(self._all_params()), set[Tensor]()
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"An optimizer updates tensors, not {type(param).__name__}.")
            if not param.is_leaf:
                raise ValueError("An optimizer updates leaves, but this tensor has history.")
            if param in earlier or param in seen:
                message = f"A parameter of shape {param.shape} is given twice."
                if param in earlier or type(param) not in DIALECTS or not self._may_repeat(group):
                    raise ValueError(message)
                warn_user(f"{message} As in PyTorch, each step updates it twice.")
            seen.add(param)
        self.param_groups.append(made := ParamGroup(group))
        if (capture := mode.capture) and capture.host and capture.parent is None:
            made.update(group)  # again on each compiled call, since the call may change them

    def _checked(self, group: Mapping[str, Any]) -> Options:
        """The options in their plain form, or an error that names the one that is wrong."""
        options = {k: v if k in ("params", "param_names") else plain(v) for k, v in group.items()}
        for key in self._floats:
            if key in options and (options[key] is not None or not self._has_own_step()):
                value = options[key] = like_before(options[key], 0.0)
                if not (isinstance(value, float) and value >= 0):
                    raise ValueError(f"{key} must be a number of at least 0, not {value!r}.")
        return options

    def _may_repeat(self, options: Options) -> bool:
        """Whether PyTorch steps a parameter that a group lists twice as if in two steps."""
        return True

    def _has_own_step(self) -> bool:
        return type(self)._update is Optimizer._update

    def _all_params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forgets the gradients of all parameters, or with `set_to_none=False` zeroes them."""
        if mode.capture is not None and maker_of(self) is None:
            # The state is no key here: `step` may be about to make it, or change it outside.
            mode.capture.watch(SimpleNamespace(param_groups=self.param_groups))
        for param in self._all_params():
            param.grad = None if set_to_none or param.grad is None else ops.zeros_like(param)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient.

        Args:
            closure: Computes the loss and its gradients first. Its result is returned.
        """
        with enable_grad():
            loss = None if closure is None else closure()
        work = []
        for group in self.param_groups:
            options = {key: group[key] for key in self.defaults}
            for param in group["params"]:
                if (grad := param.grad) is not None:
                    kept = self._state_of(param, self._slots(options, param))
                    work.append((param, grad, kept, options))
        if mode.capture is not None and maker_of(self) is None:
            mode.capture.watch(self)  # only now, so that the new state causes no second capture
        with no_grad():
            graphs: dict[int, Any] = {}
            for param, grad, kept, options in work:
                self._step_one(param, grad, kept, options, graphs)
        return loss

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> StepHook:
        """Calls `hook(optimizer, args, kwargs)` before each step. It may return other arguments."""
        return StepHook(self, hook, is_before=True)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> StepHook:
        """Calls `hook(optimizer, args, kwargs)` after each step."""
        return StepHook(self, hook, is_before=False)

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        """The names of the state that each parameter needs. All start at zero."""
        return ()

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        """The parameter's next value; the next state goes into `state`.

        Like a derivative rule it gets ndarrays, which is quicker, unless it is being captured.
        """
        raise NotImplementedError(f"{type(self).__name__} must define step().")

    def _state_of(self, param: Tensor, slots: tuple[str, ...]) -> dict[str, Tensor]:
        for name in slots:
            if name not in self.state[param]:
                self.state[param][name] = self._first_state(name, param)
        return {name: self.state[param][name] for name in slots}

    def _state_shape(self, name: str, param: Tensor) -> tuple[int, ...]:
        return () if name in self._scalars else param.shape

    def _zero_state(self, name: str, param: Tensor) -> Tensor:
        """State outlives the call that first needs it, so it is made outside any capture.

        In half precision a running square would underflow, so that is kept in float32.
        """
        dtype = np.float64 if name in self._scalars else widened(param.dtype)
        # The pages of `np.zeros` would fault twice in the first step: when read, and when written.
        with suspended():
            return in_dialect_of(param, wrap(np.full(self._state_shape(name, param), 0, dtype)))

    def _first_state(self, name: str, param: Tensor) -> Tensor:
        """An optimizer that a captured function makes starts from zero on each of its calls."""
        state = self._zero_state(name, param)
        if (maker := maker_of(self.state)) is not None:
            with setting(capture=maker):
                zeros = in_dialect_of(param, ops.zeros(state.shape, state.dtype))
                if maker.parent is not None or maker.host is None:
                    return zeros  # nothing outlives the body of a loop or of `vmap`
                overwrite(state, zeros)
        return state

    def _step_one(
        self, param: Tensor, grad: Tensor, kept: dict[str, Tensor], options: Any, graphs: Any
    ) -> None:
        def formula(value: Any, slope: Any, *values: Any) -> list[Any]:
            if is_half(value.dtype):
                value, slope, values = _widened(value), _widened(slope), (*map(_widened, values),)
            state = dict(zip(kept, values))
            update = self._update_complex if param.dtype.kind == "c" else self._update
            return [update(value, slope, state, options), *(state[name] for name in kept)]

        operands = [param, grad, *kept.values()]
        if mode.capture is not None:
            results = _as_one_equation(formula, operands, graphs.setdefault(id(options), {}))
        elif mode.observer is not None:
            results = formula(*operands)
        else:
            results = formula(*(x._numbers("An optimizer") for x in operands))
        for tensor, new in zip([param, *kept.values()], results):
            overwrite(tensor, new)

    def _update_complex(self, param: Any, grad: Any, state: dict[str, Any], options: Any) -> Any:
        """A complex number is two real parameters."""
        real, imag = (
            {name: x if name in self._scalars else part(x) for name, x in state.items()}
            for part in (np.real, np.imag)
        )
        new_real = self._update(param.real, grad.real, real, options)
        new_imag = self._update(param.imag, grad.imag, imag, options)
        for name, x in real.items():
            state[name] = x if name in self._scalars else x + 1j * imag[name]
        return new_real + 1j * new_imag

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of the options and the state, with parameters named by their position."""
        position = {param: i for i, param in enumerate(self._all_params())}
        return {
            "state": {
                i: tree_map(snapshot, self.state[param])
                for param, i in position.items()
                if self.state.get(param)
            },
            "param_groups": [
                {**group, FORMAT: 2, "params": [position[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a `state_dict`. If that does not fit, nothing is changed."""
        if mode.capture is not None:
            raise CaptureError(f"load_state_dict at {user_line()} cannot be compiled.")
        if not isinstance(state_dict, Mapping) or set(state_dict) != {"state", "param_groups"}:
            raise ValueError("An optimizer's state is a dict of 'state' and 'param_groups'.")
        saved = state_dict["param_groups"]
        sizes = [[len(g["params"]) for g in groups] for groups in (saved, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"The saved groups have {sizes[0]} parameters, but the optimizer's {sizes[1]}."
            )
        if missing := sorted({key for group in saved for key in self.defaults if key not in group}):
            raise ValueError(f"The saved state lacks {type(self).__name__}'s options {missing}.")
        groups = [self._checked(group) for group in saved]
        positions = [i for group in groups for i in group.pop("params")]
        order = saved_order(self, state_dict)
        params = dict(zip(positions, order or self._all_params()))
        if unknown := [i for i in state_dict["state"] if i not in params]:
            raise ValueError(f"There is saved state for unknown parameters {unknown}.")
        options_of = {i: group for group, own in zip(groups, saved) for i in own["params"]}
        states = {
            params[i]: self._checked_state(i, params[i], state, options_of[i])
            for i, state in state_dict["state"].items()
        }
        states = self._from_released(states, order) if order else states
        for group, options in zip(self.param_groups, groups):
            skipped = (FORMAT, "param_names") if order else (FORMAT,)
            group.update({key: x for key, x in options.items() if key not in skipped})
            for param in group["params"]:
                if param in states or param in self.state:
                    self._restore(param, states.get(param, {}), self._slots(group, param))

    def _from_released(self, states: dict[Tensor, Any], order: list[Tensor]) -> dict[Tensor, Any]:
        """Adapts state that depends on the order, which was this other one when it was saved."""
        return states

    def _checked_state(
        self, position: int, param: Tensor, state: Mapping[str, Any], options: Options
    ) -> Any:
        """What the formula needs, in the shapes and dtypes that it would have made.

        A subclass with its own `step` may keep anything beside that.
        """
        slots, checked = self._slots(options, param), {}
        for name, value in state.items():
            if value is None and not self._has_own_step():  # as PyTorch writes an unused momentum
                continue
            if name not in slots:
                checked[name] = tree_map(lambda x: snapshot(x, param), value)
            else:
                like = self._zero_state(name, param)
                checked[name] = tensor = snapshot(as_tensor(value, like.dtype), param)
                if tensor.shape != like.shape:
                    raise ShapeError(
                        f"The saved {name} of parameter {position} has shape {tensor.shape}, "
                        f"not {like.shape}."
                    )
        return checked

    def _restore(self, param: Tensor, saved: dict[str, Any], slots: tuple[str, ...]) -> None:
        """Writes into the tensors that exist, since compiled steps hold on to them."""
        kept = self.state[param]
        for name in [name for name in kept if name not in saved]:
            if name in slots:
                saved[name] = self._zero_state(name, param)
            else:
                del kept[name]
        for name, value in saved.items():
            if isinstance(value, Tensor) and isinstance(kept.get(name), Tensor):
                kept[name].data = value
            else:
                kept[name] = value

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Subclasses that were written for PyTorch call this."""
        vars(self).update(state)

    def __repr__(self) -> str:
        lines = [
            f"  {len(group['params'])} parameters: "
            + ", ".join(f"{key}={group[key]!r}" for key in self.defaults)
            for group in self.param_groups
        ]
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])
