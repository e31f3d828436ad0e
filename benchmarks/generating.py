"""A test set from this project's own manual, and a RAG run on it: ./dev python -m benchmarks.generating"""

from pathlib import Path

import evalbench as eb

model = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
cases = eb.generate("docs/*.md", model=model, n=30)
chunks = [(str(file), text[:300]) for file in Path("docs").glob("*.md") for text in file.read_text().split("\n\n")]


def rag(question):
    hits = sorted(chunks, key=lambda hit: (-len(set(question.lower().split()) & set(hit[1].lower().split())), hit))[:3]
    eb.log_output("hits", [source for source, _ in hits])
    return eb.chat("\n\n".join([*(text for _, text in hits), f"Be brief: {question}"]), model=model, max_tokens=30)


exp = eb.run(cases, rag, {"found": lambda logged, source: source in logged["hits"], "f1": eb.scorers.token_f1()})
print(exp, cases[["question", "expected", "quote", "source"]].to_csv(), sep="\n")
