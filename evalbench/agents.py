"""Tasks that call agents, and ways to tell evalbench what your own agent did.

An agent in this process needs none of this. Return what its framework returns, and the final answer, tool
calls and usage are read from that:

    eb.run(data, lambda question: graph.invoke({"messages": [("user", question)]}), [eb.scorers.tools_called()])
"""

from evalbench.connectors.evalview.http import http
from evalbench.tasks.agents.dify import dify
from evalbench.tasks.agents.frameworks import final_answer
from evalbench.tasks.agents.langgraph import langgraph
from evalbench.tasks.agents.reports import log_usage
from evalbench.tasks.agents.simulation import simulate
from evalbench.tasks.agents.turns import turns
from evalbench.tracing.logs import log_tool_call

__all__ = ["dify", "final_answer", "http", "langgraph", "log_tool_call", "log_usage", "simulate", "turns"]
