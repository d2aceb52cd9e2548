"""Whole training steps, compiled against eager."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from pullback import nn, optim
from pullback.nn import functional as F


def eager(f):
    return f


def assert_same(got, expected):
    def compare(a, b):
        a, b = (x.numpy() if isinstance(x, pb.Tensor) else x for x in (a, b))
        assert_allclose(a, b, rtol=1e-7, atol=1e-9)

    pb.tree_map(compare, got, expected)


class Trainer:
    def __init__(self, transform, make_optimizer):
        pb.manual_seed(0)
        self.model = nn.Sequential(
            nn.Linear(4, 6, bias=False),
            nn.BatchNorm1d(6),
            nn.ReLU(),
            nn.Dropout(0.25),
            nn.Linear(6, 3),
        ).double()
        self.optimizer = make_optimizer(self.model.parameters())
        self.schedule = optim.lr_scheduler.CosineAnnealingLR(self.optimizer, 50)
        self.step, self.evaluate = transform(self.step), transform(self.evaluate)
        self.saved = self.save()

    def step(self, x, y, scheduled):
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self.model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optimizer.step()
        if scheduled:
            self.schedule.step()
        return loss

    def evaluate(self, x):
        with pb.no_grad():
            return self.model(x)

    def save(self):
        return copy.deepcopy((self.model.state_dict(), self.optimizer.state_dict()))

    def act(self, action, rng):
        x, y = rng.normal(size=(8, 4)), rng.integers(3, size=8)
        match action:
            case "step" | "scheduled step":
                return self.step(x, y, action != "step")
            case "eager step":
                return Trainer.step(self, x, y, False)
            case "evaluate":
                return self.evaluate(x)
            case "rate":
                self.optimizer.param_groups[0]["lr"] = rng.uniform(0.001, 0.05)
            case "schedule":
                self.schedule.step()
            case "switch":
                self.model.train(not self.model.training)
            case "seed":
                pb.manual_seed(int(rng.integers(3)))
            case "save":
                self.saved = self.save()
            case "load":
                self.model.load_state_dict(self.saved[0])
                self.optimizer.load_state_dict(self.saved[1])
            case "forget":
                self.optimizer.state.clear()
        return None

    def observe(self):
        grads = [p.grad for p in self.model.parameters()]
        return dict(self.model.state_dict()), grads, self.optimizer.param_groups[0]["lr"]


ACTIONS = ["step", "scheduled step"] * 3
ACTIONS += ["eager step", "evaluate", "rate", "schedule", "switch", "seed", "save", "load"]


@pytest.mark.parametrize(
    "make_optimizer",
    [lambda p: optim.AdamW(p, lr=0.01), lambda p: optim.SGD(p, lr=0.05, momentum=0.9)],
)
def test_any_sequence_of_actions_gives_what_eager_gives(make_optimizer):
    def run(transform):
        trainer, rng = Trainer(transform, make_optimizer), np.random.default_rng(1)
        actions = [*rng.choice(ACTIONS, 100), "forget", "step", "step"]
        seen = [(trainer.act(action, rng), trainer.observe()) for action in actions]
        return trainer, seen

    trainer, got = run(pb.jit)
    assert_same(got, run(eager)[1])
    assert trainer.step._compilations <= 5  # train or eval, scheduled or not, and after "forget"


def test_an_adam_step_compiles_once_and_dropout_draws_anew():
    model = nn.Sequential(nn.Linear(4, 32), nn.Dropout(0.5))
    optimizer = optim.Adam(model.parameters(), lr=0.0)
    x, captures = np.ones((1, 4), np.float32), []

    @pb.jit
    def step():
        captures.append(1)
        optimizer.zero_grad()
        y = model(x)
        y.sum().backward()
        optimizer.step()
        return y == 0

    assert len({tuple(step().tolist()[0]) for _ in range(4)}) == 4 and len(captures) == 1


def test_an_optimizer_in_pytorchs_style_with_state_made_in_its_first_step():
    class Momentum(optim.Optimizer):
        def step(self):
            with pb.no_grad():
                for group in self.param_groups:
                    for p in group["params"]:
                        state = self.state[p]
                        if "velocity" in state:
                            state["velocity"] = 0.5 * state["velocity"] + p.grad
                        else:
                            state["velocity"] = p.grad.copy()
                        p -= group["lr"] * state["velocity"]

    def run(transform):
        w = pb.Tensor([1.0, -2.0], requires_grad=True)
        optimizer = Momentum([w], {"lr": 0.1})

        @transform
        def step():
            optimizer.zero_grad()
            (w**2).sum().backward()
            optimizer.step()

        return [(step(), w.tolist()) for _ in range(5)]

    assert_same(run(pb.jit), run(eager))


def soft_actor_critic(transform):
    def network(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs)).double()

    pb.manual_seed(0)
    actor, critics = network(3, 2), nn.ModuleList([network(4, 1), network(4, 1)])
    targets = copy.deepcopy(critics).requires_grad_(False)
    actor_optimizer = optim.Adam(actor.parameters(), lr=0.01)
    critic_optimizer = optim.Adam(critics.parameters(), lr=0.02)

    def act(state):
        out = actor(state)
        noise = pb.random.normal(size=(len(state), 1))
        action = pb.tanh(out[:, :1] + pb.exp(out[:, 1:]) * noise)
        return action, -0.5 * noise**2 - out[:, 1:] - pb.log(1 - action**2 + 1e-6)

    def values(networks, state, action):
        return [q(pb.concatenate([state, action], axis=1)) for q in networks]

    @transform
    def update(batch, alpha, tau):
        with pb.no_grad():
            action, log_p = act(batch["next"])
            future = pb.minimum(*values(targets, batch["next"], action)) - alpha * log_p
        estimates = values(critics, batch["state"], batch["action"])
        critic_loss = sum(F.mse_loss(q, batch["reward"] + 0.99 * future) for q in estimates)
        critic_optimizer.zero_grad()
        critic_loss.backward()
        critic_optimizer.step()

        critics.requires_grad_(False)
        action, log_p = act(batch["state"])
        actor_loss = (alpha * log_p - pb.minimum(*values(critics, batch["state"], action))).mean()
        actor_optimizer.zero_grad()
        actor_loss.backward()
        actor_optimizer.step()
        critics.requires_grad_(True)

        for target, source in zip(targets.parameters(), critics.parameters()):
            target.data[...] = tau * source.data + (1 - tau) * target.data
        return critic_loss, actor_loss

    rng, sizes = np.random.default_rng(0), {"state": 3, "action": 1, "reward": 1, "next": 3}
    losses = [
        update({k: rng.normal(size=(6, n)) for k, n in sizes.items()}, 0.2 / i, 0.1 * i)
        for i in range(1, 6)
    ]
    return update, (losses, [list(m.parameters()) for m in (actor, critics, targets)])


def test_soft_actor_critic():
    update, got = soft_actor_critic(pb.jit)
    assert_same(got, soft_actor_critic(eager)[1])
    assert update._compilations == 1


def descend(optimizer, w, x, after=lambda: None):
    for _ in range(3):
        optimizer.zero_grad()
        ((w * x - 1) ** 2).sum().backward()
        optimizer.step()
        after()
    return w.detach()


def fitted(x, rate=0.1):
    w = pb.Tensor(np.ones(3), requires_grad=True)
    return descend(optim.Adam([w], lr=rate), w, x)


def with_own_schedule(x, rate):
    w = pb.Tensor(np.ones(3), requires_grad=True)
    optimizer = optim.SGD([w], lr=rate)
    cosine = optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)
    return descend(optimizer, w, x, optim.lr_scheduler.ChainedScheduler([cosine]).step)


def with_halved_rate(x, rate):
    w = pb.Tensor(np.ones(3), requires_grad=True)
    optimizer = optim.SGD([w], lr=0.1)
    group = optimizer.param_groups[0]
    return descend(optimizer, w, x, lambda: group.update(lr=group["lr"] / 2))


def with_steps_in_a_scan(x, rate):
    w = pb.Tensor(np.ones(3), requires_grad=True)
    optimizer = optim.Adam([w], lr=rate)
    pb.scan(lambda _, y: (descend(optimizer, w, y).sum(), optimizer.zero_grad()), 0.0, x)
    return w.detach()


@pytest.mark.parametrize("fit", [fitted, with_own_schedule, with_halved_rate, with_steps_in_a_scan])
def test_an_optimizer_that_the_function_makes_starts_anew_on_each_call(fit):
    compiled = pb.jit(fit)
    for i, x in enumerate(np.random.default_rng(0).normal(size=(5, 3))):
        assert_same(compiled(x, 0.1 / (i + 1)), fit(x, 0.1 / (i + 1)))
    assert compiled._compilations == 1


def test_each_example_and_each_turn_has_the_optimizer_that_it_makes():
    xs = np.random.default_rng(0).normal(size=(4, 3))
    expected = np.stack([fitted(x) for x in xs])
    assert_same(pb.vmap(fitted)(xs), expected)
    assert_same(pb.scan(lambda carry, x: (carry, fitted(x)), 0.0, xs)[1], expected)


@pytest.mark.filterwarnings("ignore:.*was stale")
@pytest.mark.parametrize("how", ["replaced", "made once", "cleared before", "cleared after"])
def test_a_kept_optimizer_forgets_its_state_only_when_the_function_says_so(how):
    def run(transform):
        w = pb.Tensor(np.ones(3), requires_grad=True)
        kept = {"optimizer": optim.Adam([w], lr=0.1) if "cleared" in how else None}

        @transform
        def step(x):
            if how == "replaced" or kept["optimizer"] is None:
                kept["optimizer"] = optim.Adam([w], lr=0.1)
            if how == "cleared before":
                kept["optimizer"].state.clear()
            result = descend(kept["optimizer"], w, x)
            if how == "cleared after":
                kept["optimizer"].state.clear()
            return result

        return [step(x) for x in np.random.default_rng(0).normal(size=(6, 3))]

    assert_same(run(pb.jit), run(eager))


def test_an_update_may_draw_random_numbers():
    class Langevin(optim.SGD):
        def _update(self, param, grad, state, options):
            return param - options["lr"] * grad + 0.01 * pb.random.normal(size=param.shape)

    def run(transform):
        pb.manual_seed(0)
        weights = [pb.Tensor(np.ones(3), requires_grad=True) for _ in range(2)]
        step = transform(Langevin(weights, lr=0.1).step)
        for w in weights * 2:
            (w * w).sum().backward()
            step()
        return weights

    assert_same(run(pb.jit), run(eager))
