"""Derives the sizes that work, and holds the given sizes against them."""

from dataclasses import dataclass

from shapeir.plugin import Context, Contract, Pass


@dataclass(frozen=True)
class InputContract(Pass[Contract]):
    """Solves the open requirements, checks the given ranges, and finds frozen dims."""

    def run(self, context: Context) -> Contract:
        contract = Contract(context.inference)
        for finding in contract.findings():
            context.add(finding)
        return contract
