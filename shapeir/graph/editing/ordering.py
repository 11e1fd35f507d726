"""Ordering the operators of an edited graph, which also shows whether the edits break it."""

from shapeir.graph.editing.drafts import Draft, Drafts
from shapeir.graph.nodes import Body, Node

NodeOrDraft = Draft | Node


class Ordering:
    """The operators of each body in an order that can run, as close as possible to the old one."""

    def __init__(self, drafts: Drafts) -> None:
        self._drafts = drafts
        self.bodies: dict[
            Body, list[NodeOrDraft]
        ] = {}  # a subgraph comes before the body around it
        self.cycles: list[str] = []  # the key of a node in each
        outside = self._order(drafts.graph.main)
        self.undefined = {
            name: key for name, key in outside.items() if name not in drafts.constants
        }

    def refuse_new_faults(self) -> None:
        """Raise ValueError for a cycle or an undefined tensor that the graph did not have."""
        if not self.cycles and not self.undefined:
            return
        before = Ordering(Drafts(self._drafts.graph))
        if len(self.cycles) > len(before.cycles):
            key = next((key for key in self.cycles if key not in before.cycles), self.cycles[0])
            raise ValueError(f"after its edits, {key} depends on its own output")
        for tensor, key in self.undefined.items():
            if tensor not in before.undefined:
                raise ValueError(f"after its edits, {key} reads '{tensor}', which nothing defines")

    def _order(self, body: Body) -> dict[str, str]:
        """Order a body. Return the tensors that it reads from outside, with a reader's key."""
        drafts = self._drafts
        members = [*drafts.members(body)]
        producers = {tensor: member for member in members for tensor in member.outputs}
        ready = {"", *(node.outputs[0] for node in (*body.inputs, *drafts.initializers(body)))}
        if not body.owner:
            ready = ready.union(drafts.signature.added_inputs) - drafts.signature.removed_inputs
        outside: dict[str, str] = {}
        ordered: list[NodeOrDraft] = []
        seen: set[NodeOrDraft] = set()
        for first in members:
            if first in seen:
                continue
            seen.add(first)
            path = [(first, iter(self._reads(first)))]
            while path:
                member, reads = path[-1]
                for tensor in reads:
                    if tensor in ready:
                        continue
                    if (producer := producers.get(tensor)) is None:
                        outside.setdefault(tensor, member.key)
                    elif producer in seen:
                        self.cycles.append(producer.key)
                    else:
                        seen.add(producer)
                        path.append((producer, iter(self._reads(producer))))
                        break
                else:
                    ordered.append(path.pop()[0])
                    ready.update(member.outputs)
        self.bodies[body] = ordered
        end = drafts.ends[body]
        return {tensor: end.key for tensor in end.inputs if tensor not in ready} | outside

    def _reads(self, member: NodeOrDraft) -> list[str]:
        reads = member.inputs
        if isinstance(member, Draft) and member.captures:
            reads = [*reads, *member.captures]
        for body in self._drafts.subgraphs(member):
            reads = [*reads, *self._order(body)]
        return reads
