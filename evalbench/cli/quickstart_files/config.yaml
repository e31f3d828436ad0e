name: quickstart

# A function in this folder. For an agent behind HTTP, use:
#   adapter: http
#   endpoint: http://localhost:8000/chat
adapter: python
endpoint: agent.py:answer

# A judge scores quality, hallucination and safety. Without one, only each test's own checks count.
# judge: openai/gpt-6-luna
