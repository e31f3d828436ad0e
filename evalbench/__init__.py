"""Did my change make the model better, on which cases, and can I trust that?

import evalbench as eb

exp = eb.run(
    "questions.csv",
    {"plain": eb.Prompt("{{ question }}", model="local"), "mine": my_function},
    scorers=[eb.scorers.contains()],
    expected="answer",
)
"""

import lazy_loader

# pytest imports this package on every run, evals or not, to find the plugin. The names are in `__init__.pyi`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
