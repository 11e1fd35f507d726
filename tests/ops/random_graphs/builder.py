"""Growing a program step by step. The steps themselves are in the subclasses."""

import json

from tests import notation, oracle
from tests.ops.random_graphs.program import DIMS, NAME, Program, as_text, ints

MOST_ELEMENTS = 10_000


class Builder:
    """Grows a program, keeping mostly the steps that run at one witness size."""

    def __init__(self, rng):
        self.rng, self.count = rng, 0
        shapes = [
            [rng.choice([*DIMS, *DIMS, 1, 2, 3, 4, 6]) for _ in range(rng.randint(1, 4))]
            for _ in range(rng.randint(1, 2))
        ]
        shapes[0][-1] = rng.choice(DIMS)
        inputs = {f"x{at}": shape for at, shape in enumerate(shapes)}
        self.program = Program(rng.choice([13, 17, 18, 19, 21]), inputs, [])
        self.witness = {dim: rng.choice([2, 3, 4, 6, 8, 12]) for dim in DIMS}
        self.values = self.program.feeds(self.witness)
        self.data = [*inputs]  # the float tensors that a step may read
        self.sizes = []  # the computed sizes that a step may use again
        self.pending, self.new_sizes = [], []  # what the current step has added

    def build(self):
        """Take random `step_` methods. Now and then, the last one fails at the witness size."""
        goal = self.rng.randint(3, 25)
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for _ in range(60):
            if sum("= Constant<" not in line for line in self.program.statements) >= goal:
                break
            self.pending, self.new_sizes = [], []
            made = self.rng.choice(steps)(self.tensor())
            if made and not self.commit(made) and self.rng.random() < 0.03:
                self.program.statements += self.pending
                break
        return self.program

    def commit(self, made):
        """Keep the pending statements if they run, and return whether they do."""
        made = [made] if isinstance(made, str) else made
        names = Program(0, {}, self.pending).tensors
        read = {n: self.values[n] for n in NAME.findall(" ".join(self.pending)) if n in self.values}
        kinds = {"float32": "float", "float64": "double"}
        inputs = ", ".join(
            f"{kinds.get(v.dtype.name, v.dtype.name)}[{','.join('?' * v.ndim)}] {n}".replace(
                "[]", ""
            )
            for n, v in read.items()
        )
        model = notation.model(as_text(self.program.opset, inputs, names, self.pending))
        results = oracle.run(model, read)
        if isinstance(results, Exception):
            return False
        if any(result.size > MOST_ELEMENTS or result.ndim > 5 for result in results.values()):
            self.pending = []
            return False
        self.values.update(results)
        self.program.statements += self.pending
        self.data += [name for name in made if self.values[name].ndim]
        self.sizes += [n for n in self.new_sizes if abs(int(self.values[n][0])) < 200]
        return True

    def emit(self, expression, outputs=1):
        names = [f"t{self.count + at}" for at in range(outputs)]
        self.count += outputs
        self.pending.append(f"{', '.join(names)} = {expression}")
        return names[0] if outputs == 1 else names

    def op(self, name, *inputs, outputs=1, **attributes):
        given = ", ".join(f"{key}={json.dumps(value)}" for key, value in attributes.items())
        return self.emit(f"{name}{f'<{given}>' if given else ''}({', '.join(inputs)})", outputs)

    def const(self, *numbers):
        return self.emit(ints(*numbers))

    def real(self, *numbers, kind="float"):
        listed = ",".join(repr(float(number)) for number in numbers)
        return self.emit(f"Constant<value={kind}[{len(numbers)}] {{{listed}}}>()")

    def pick(self, *options):
        return self.rng.choice(options)

    def tensor(self):
        return self.pick(self.data[-1], self.rng.choice(self.data))

    def rank(self, x):
        return self.values[x].ndim

    def axis(self, x):
        return self.rng.randrange(-self.rank(x), self.rank(x))
