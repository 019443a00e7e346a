"""Choosing the solver of a run."""

from lenet_cli.config.flags import Config
from lenet_cli.training.gradient_descent import GradientDescent
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Solver


def solver_type(config: Config) -> type[Solver]:
    """Return the class of the solver that a run with these settings trains with."""
    if not config.ridge:
        return GradientDescent
    from lenet_cli.training.ridge import Ridge

    return Ridge


def make_solver(plan: Plan) -> Solver:
    """Return the plan's solver. A plan that does not train gets one that changes nothing."""
    return solver_type(plan.config)(plan) if plan.trains else Solver(plan)
