"""What a new model breaks for the callers of an old one."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from shapeir.analysis.contract import Clause
from shapeir.analysis.contract.samples import Sampler
from shapeir.analysis.contract.search import GaveUpError
from shapeir.analysis.contract.value_limits import ValueLimit, value_limits
from shapeir.analysis.shapes import Inference
from shapeir.commands.diff.callers import Callers
from shapeir.commands.diff.costs import cost_changes
from shapeir.commands.diff.interface import fits, input_changes, opset_changes, output_changes
from shapeir.commands.diff.matching import Matching, Pair, as_called, pairs
from shapeir.commands.diff.release import (
    Release,
    Witness,
    is_known,
    needs_replays,
    numbers,
    outputs_of,
)
from shapeir.commands.diff.saved import as_saved
from shapeir.commands.diff.values import formula_ranges, value_changes
from shapeir.dims import (
    Condition,
    Dim,
    Origin,
    all_of,
    any_of,
    eq,
    le,
    lt,
    maximum,
    minimum,
    origin_of,
    symbols_in,
    symbols_of,
)
from shapeir.findings import Finding, Severity
from shapeir.findings.releases import CONTRACT_NARROWED, FORMULA_CHANGED, UNDECIDED_CHANGE
from shapeir.tensor import TensorShape, Type
from shapeir.tensor.containers import VARIES, innermost, map_dims
from shapeir.tensor.notation import format_dims
from shapeir.wording import counted, listed

_MOST_INPUTS_SHOWN = 4


def compare(old: Release, new: Inference, cost: Mapping[str, Dim]) -> list[Finding]:
    """Return the breaks, then what is undecided, then the notes. `cost` is the new model's."""
    found = _Comparison(old, new, cost).findings()
    return sorted(found, key=lambda finding: finding.severity.order)


class _Comparison:
    def __init__(self, old: Release, inference: Inference, cost: Mapping[str, Dim]) -> None:
        self.old, self.inference = old, as_called(old, inference)
        # Through the saved form, as the old one came, so that equal formulas are spelt alike.
        self.new = as_saved(Release.of(self.inference))
        self.cost = cost
        before, after = old.fed, self.new.terms.inputs
        self.shared = [
            name for name, kind in before.items() if name in after and fits(kind, after[name])
        ]
        self.matching = Matching(old, self.new, self.shared)
        self.callers = Callers(old.terms)
        self.changed: set[str] = set()  # the outputs that have a finding

    def findings(self) -> Iterator[Finding]:
        old, new = self.old, self.new
        yield from (inputs := [*input_changes(old.terms, new.terms)])
        yield from output_changes(old.terms, new.terms)
        yield from opset_changes(old, new)
        if not old.works:
            yield UNDECIDED_CHANGE.at(
                None, "the old model does not work at any size, so sizes were not compared"
            )
        elif any(finding.severity is Severity.ERROR for finding in inputs):
            yield UNDECIDED_CHANGE.at(
                None, "sizes were not compared, because the two models have different inputs"
            )
        elif not new.works:
            yield from self._narrowing(Clause(False, "", "to run"))
        else:
            yield from self._sizes()
            limits = value_limits(self.inference)
            yield from value_changes(old.ranges, limits, self.shared, old.knows_data)
            if old.formula_ranges is not None:
                yield from filter(None, map(self._values, formula_ranges(limits).values()))
            yield from cost_changes(old.cost, self.cost, self.matching.by_name, self.callers.terms)

    def _sizes(self) -> Iterator[Finding]:
        for name in self.shared:
            before = innermost(self.old.terms.inputs[name])
            after = innermost(self.new.terms.inputs[name])
            if after.has_rank and not before.has_rank:
                message = f"input '{name}' took any rank, and must now be {after}"
                yield UNDECIDED_CHANGE.at(f"input:{name}", message)
        for clause in self.matching.declarations:
            yield from self._narrowing(clause)
        yield from self._clauses()
        for name in self.old.terms.outputs:
            yield from self._output(name) if self.callers.exist else ()
        if self.callers.exist and (self.old.witnesses or needs_replays(self.inference)):
            yield from self._replays()

    def _clauses(self) -> Iterator[Finding]:
        waiting: dict[tuple[str, Origin], deque[Clause]] = {}
        # A saved contract may word a need as an earlier release did. Its node then identifies it.
        reworded: dict[tuple[str, Origin], deque[Clause]] = {}
        needs = {clause.need for clause in self.new.terms.clauses}
        for clause in self.old.terms.clauses:
            if clause.need in needs:
                waiting.setdefault((clause.need, clause.origin), deque()).append(clause)
            else:
                reworded.setdefault((clause.node, clause.origin), deque()).append(clause)
        unsure: list[Clause] = []
        for clause in self.new.terms.clauses:
            queue = waiting.get((clause.need, clause.origin))
            queue = queue or reworded.get((clause.node, clause.origin))
            if queue and clause.origin > Origin.VALUE:
                self.matching.unify(queue.popleft().symbols, clause.symbols)
            clause = replace(clause, condition=self.matching.condition(clause.condition))
            if clause.origin is Origin.INPUT:
                yield from self._narrowing(clause)
            elif not self.callers.proves(clause.condition):
                unsure.append(clause)
        if unsure:
            more = f" (and {counted(len(unsure) - 1, 'more condition')})" if unsure[1:] else ""
            message = (
                f"this node needs {unsure[0].need}{more}. The old model did not need this, and "
                "the input dims alone do not decide it"
            )
            yield UNDECIDED_CHANGE.at(unsure[0].node, message)

    def _narrowing(self, clause: Clause) -> Iterator[Finding]:
        """Judge one condition of the new model, which those after it presume."""
        node = clause.node or None
        doubt = (
            f"this node now needs {clause.need}, and shapeir could not prove that all inputs of "
            "the old model meet this"
        )
        if not is_known(*symbols_in(clause.condition)):
            yield UNDECIDED_CHANGE.at(node, doubt)
            return
        try:
            if (sizes := self.callers.breaking(clause.condition)) is not None:
                if not (replayed := self._replay(sizes)).fails:
                    raise GaveUpError
                yield self._narrowed(sizes, replayed, clause)
        except GaveUpError:
            yield UNDECIDED_CHANGE.at(node, doubt, severity=Severity.ERROR)
        self.callers.assume(clause.condition)

    def _narrowed(
        self, sizes: Mapping[str, int], replayed: Inference, clause: Clause | None = None
    ) -> Finding:
        errors = (finding for finding in replayed.findings if finding.severity is Severity.ERROR)
        first = next(errors, None) or CONTRACT_NARROWED.at(None, "it cannot run")
        condition = clause.condition if clause else False
        return CONTRACT_NARROWED.at(
            first.node,
            f"{self._call(sizes)} used to work, but now {first.message}",
            related=first.related,
            cause=first.cause,
            culprits=first.culprits,
            help=None if isinstance(condition, bool) else f"the new model needs {condition}",
        )

    def _values(self, limit: ValueLimit) -> Finding | None:
        """Judge a limit on an input's values that rests on the dims of the new model."""
        name, node = limit.input, limit.lookup.node.key
        if name not in self.shared:
            return None
        low, high = self.matching.dim(limit.low), self.matching.dim(limit.high)
        ends = [(old.low, old.high) for old in self.old.formula_ranges or () if old.input == name]
        if name in self.old.ranges:
            ends.append((self.old.ranges[name].start, self.old.ranges[name].stop - 1))
        now = f"{limit.table} now takes {low}..{high}"
        if not ends:
            return UNDECIDED_CHANGE.at(node, f"input '{name}' had no known range, and {now}")
        first, last = maximum(*(end[0] for end in ends)), minimum(*(end[1] for end in ends))
        is_kept = any_of(lt(last, first), all_of(le(low, first), le(last, high)))
        change = f"input '{name}' took values {first}..{last}, and {now}"
        try:
            if not is_known(low, high):
                raise GaveUpError
            sizes = self.callers.breaking(is_kept)
        except GaveUpError:
            return UNDECIDED_CHANGE.at(node, f"{change}, which may be fewer")
        if sizes is None:
            return None
        return CONTRACT_NARROWED.at(node, f"{change}, which is fewer at {self._call(sizes)}")

    def _output(self, name: str) -> Iterator[Finding]:
        before, after = self.old.terms.outputs[name], self.new.terms.outputs.get(name)
        if after is None or not fits(before, after):
            self.changed.add(name)
            return
        found = []
        for pair in pairs(name, before, after):
            self.matching.unify(symbols_of(pair.old), symbols_of(pair.new))
            found.append(replace(pair, new=self.matching.dim(pair.new)))
        verdicts = [*filter(None, map(self._dim, found))]
        if not (_is_typed(before) and _is_typed(after)):
            message = (
                f"the type of output '{name}' is not fully known in at least one of the models"
            )
            verdicts.append(UNDECIDED_CHANGE.at(f"output:{name}", message))
        if verdicts:
            worst = min(verdicts, key=lambda finding: finding.severity.order)
            self.changed.update([name] if worst.code == FORMULA_CHANGED.name else ())
            yield worst

    def _dim(self, pair: Pair) -> Finding | None:
        node, subject = f"output:{pair.tensor}", f"{pair.place} of output '{pair.tensor}'"
        origins = (origin_of(pair.old), origin_of(pair.new))
        if pair.old is VARIES and pair.new is VARIES:
            return None
        if max(origins) >= Origin.UNKNOWN:
            return UNDECIDED_CHANGE.at(
                node, f"{subject} has no known formula in at least one of the models"
            )
        if self.callers.proves(same := eq(pair.old, pair.new)):
            return None
        change = f"{subject} was {pair.old} and is now {pair.new}"
        if min(origins) < Origin.DATA <= max(origins) and pair.tensor not in self._without_data:
            side = "new" if origins[1] is Origin.DATA else "old"
            return FORMULA_CHANGED.at(node, f"{change}; data decides it in the {side} model only")
        if max(origins) > Origin.INPUT:
            return UNDECIDED_CHANGE.at(node, f"{change}, and only a run can compare the two")
        try:
            sizes = self.callers.breaking(same)
        except GaveUpError:
            message = f"{change}, which may or may not be the same"
            return UNDECIDED_CHANGE.at(node, message, severity=Severity.ERROR)
        return None if sizes is None else self._reshaped(pair, same, sizes)

    def _reshaped(self, pair: Pair, same: Condition, sizes: Mapping[str, int]) -> Finding:
        name, before = pair.tensor, self.old.terms.outputs[pair.tensor]
        after = map_dims(self.new.terms.outputs[name], self.matching.dim)
        message = f"{pair.place} of output '{name}' was {pair.old} and is now {pair.new}"
        if isinstance(before, TensorShape) and isinstance(after, TensorShape):
            seen = [_shown(numbers(shape, sizes)) for shape in (before, after)]
            message = f"output '{name}' was {before} and is now {after}"
            message += f": {self._call(sizes)} gave {seen[0]} and now gives {seen[1]}" * bool(sizes)
        if self._is_repair(name, same):
            message += ", but at that size the old model did not match its own declared shape"
            return FORMULA_CHANGED.at(f"output:{name}", message, severity=Severity.WARNING)
        return FORMULA_CHANGED.at(f"output:{name}", message)

    def _is_repair(self, name: str, same: Condition) -> bool:
        """Return whether an output is now as declared, and differs only where it was not."""
        kept = [self.matching.condition(condition) for condition in _as_declared(self.new, name)]
        if not (kept and all(map(self.callers.proves, kept))):
            return False
        honest = Callers(self.callers.terms)
        for condition in _as_declared(self.old, name):
            honest.assume(condition)
        return honest.exist and honest.proves(same)

    def _replays(self) -> Iterator[Finding]:
        """Try the new rules on numbers, where formulas had to give way to symbols."""
        witnesses = [*self._witnesses()]
        for witness in witnesses:
            if (replayed := self._replay(witness.sizes)).fails:
                yield self._narrowed(witness.sizes, replayed)
                break
            yield from self._against(witness, replayed)
        if not (self.inference.is_lossy or self.inference.unchecked):
            return
        unchecked = dict.fromkeys(node.op_type for node in self.inference.unchecked)
        gap = f"no rule for {listed(unchecked)}" if unchecked else "shapes that are not known"
        message = f"the new model has {gap}, so its contract is partial"
        yield UNDECIDED_CHANGE.at(None, f"{message}; {counted(len(witnesses), 'size')} tried")

    @cached_property
    def _without_data(self) -> set[str]:
        """The outputs whose shapes are numbers in both models, at each size that is tried."""
        tried = [
            {name for name, shape in outputs.items() if None not in shape}
            for witness in self._witnesses()
            for outputs in (witness.outputs, outputs_of(self._replay(witness.sizes)))
        ]
        return set.intersection(*tried) if tried else set()

    def _witnesses(self) -> Iterator[Witness]:
        if self.old.witnesses is not None:
            yield from (w for w in self.old.witnesses if self.callers.terms.admits(w.sizes))
            return
        outputs = {k: v for k, v in self.old.terms.outputs.items() if isinstance(v, TensorShape)}
        for sample in Sampler(self.callers.terms).inside():
            shapes = {k: numbers(v, sample.sizes) for k, v in outputs.items() if v.has_rank}
            yield Witness(sample.sizes, shapes)

    def _against(self, witness: Witness, replayed: Inference) -> Iterator[Finding]:
        for name, after in outputs_of(replayed).items():
            before = witness.outputs.get(name, after)
            differ = (a != b and None not in (a, b) for a, b in zip(before, after))
            if name not in self.changed and (len(before) != len(after) or any(differ)):
                self.changed.add(name)
                message = f"output '{name}' was {_shown(before)} and is now {_shown(after)}"
                yield FORMULA_CHANGED.at(
                    f"output:{name}", f"{message} at {self._call(witness.sizes)}"
                )

    def _replay(self, sizes: Mapping[str, int]) -> Inference:
        called, call = self.inference.sizes, self.old.call_at(sizes)
        # An input that had a default may be gone.
        shapes = {name: shape for name, shape in call.shapes.items() if name in self.shared}
        values = {name: value for name, value in call.values.items() if name in self.shared}
        return self.inference.replay(
            replace(called, shapes=shapes, dims={}, values={**called.values, **values})
        )

    def _call(self, sizes: Mapping[str, int]) -> str:
        """Return a call in the old model's words: the sizes of its dims, or else its shapes."""
        if sizes:
            return listed((f"{name}={size}" for name, size in sizes.items()), most=12)
        shapes = (f"{name}:{_shown(shape)}" for name, shape in self.old.shapes_at({}).items())
        return listed(shapes, most=_MOST_INPUTS_SHOWN) or "the model"


def _as_declared(release: Release, name: str) -> list[Condition]:
    """Return the conditions under which an output has the shape that its model declares."""
    shape, claims = release.terms.outputs[name], release.declared.get(name, ())
    dims = shape.dims if isinstance(shape, TensorShape) and shape.has_rank else ()
    stated = zip(dims, claims) if len(dims) == len(claims) else ()
    return [eq(dim, claim) for dim, claim in stated if claim is not None]


def _is_typed(kind: Type) -> bool:
    return bool(innermost(kind).dtype) and (not isinstance(kind, TensorShape) or kind.has_rank)


def _shown(shape: tuple[int | None, ...]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape) or format_dims(())
