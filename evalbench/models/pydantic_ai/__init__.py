"""Anthropic, Gemini, Vertex and Bedrock, through the model layer of pydantic-ai."""
