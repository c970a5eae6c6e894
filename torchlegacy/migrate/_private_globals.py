"""Globals that only one script knows, which read better as its locals."""

from __future__ import annotations

from torchlegacy.migrate import _nodes as n


def set_before_use(chunk: n.Function) -> dict[str, n.Variable]:
    """A new variable for each global that a statement of the file itself assigns before any other mentions it."""
    seen: set[str] = set()
    found = {}
    for statement in chunk.body:
        targets = statement.targets if isinstance(statement, n.Assignment) else []
        is_definition = isinstance(statement, n.Assignment) and isinstance(statement.values[0], n.Function)
        names = [node for node in n.walk(statement) if isinstance(node, n.Name) and node.variable is None]
        early = set() if is_definition and len(targets) == 1 else {node.name for node in names if node not in targets}
        for target in targets:
            is_global = isinstance(target, n.Name) and target.variable is None
            if isinstance(target, n.Name) and is_global and target.name not in seen and target.name not in early:
                found[target.name] = n.Variable(target.name, chunk, shared=True, captured=True)
        seen.update(node.name for node in names)
    return found


def bind(chunk: n.Function, private: dict[str, n.Variable]) -> None:
    """Records for globals that become locals of the file what scope analysis would have."""
    chunk.variables[:0] = private.values()
    defined: set[n.Variable] = set()
    pending: list[tuple[n.Node, n.Function]] = [(statement, chunk) for statement in reversed(chunk.body)]
    while pending:
        node, function = pending.pop()
        match node:
            case n.Assignment(targets, values):
                for at, target in enumerate(targets):
                    if isinstance(target, n.Name) and target.variable is None and target.name in private:
                        variable = private[target.name]
                        variable.reassigned, variable.reads = variable in defined, variable.reads - 1
                        if at < len(values):
                            variable.declare_with(values[at])
                        defined.add(variable)
                        if function is not chunk:
                            function.assigns[variable] = None
            case n.Call(n.Name(name, None), None) if name in private:
                private[name].calls.append(node)
            case n.Name(name, None) if name in private:
                node.variable = private[name]
                node.variable.reads += 1
                inner = function
                while inner.parent:
                    inner.free[node.variable], inner = None, inner.parent
        owner = node if isinstance(node, n.Function) else function
        pending += [(child, owner) for child in reversed(n.children(node))]
