from graphlib import TopologicalSorter

import grimp


def test_there_is_no_import_cycle_between_modules():
    """Check the import graph, including imports inside functions and under TYPE_CHECKING.

    A cycle raises `CycleError`.
    """
    graph = grimp.build_graph("studio", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("studio.errors") < order.index("studio.cli.main")
