from graphlib import TopologicalSorter

import grimp


def test_no_import_cycle():
    """import-linter's contract compares siblings, so it misses a cycle through a package's `__init__`."""
    graph = grimp.build_graph("evalbench", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "evalbench.engine.runner" in list(TopologicalSorter(imports).static_order())
